package pacer

import (
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/order"
)

// A ranking is one way of ordering the tickets in a queue, besides by turn.
type ranking int

const (
	byDue      ranking = iota // whose patience with spacing ends first
	byLastCall                // who must go or fail first, going by how long replies took when each joined
	bySendBy                  // whose caller allows the least wait in all
	byMaxWait                 // who accepts the shortest pause
	bySlot                    // whose slot from the ledger comes first
	rankings
)

// A queue holds the tickets waiting in one lane. It ranks them in every way at
// once, so that no event has to walk it.
type queue struct {
	order.Turns[*Ticket]
	ranked [rankings]order.Heap[*Ticket]
	joined int // tickets so far
}

// A seat is a ticket's place in a queue.
type seat struct {
	turn   order.Seat[*Ticket]
	key    [rankings]gate.Time // [gate.Never] leaves it out of that ranking
	index  [rankings]int
	number int // among those that have joined
}

// newQueue returns a queue in which a ticket's turn costs its tenant so much.
func newQueue(cost func(*Ticket) float64) *queue {
	q := &queue{Turns: order.NewTurns(cost)}
	for r := range rankings {
		before := func(t, u *Ticket) bool { return t.waiter.seat.key[r] < u.waiter.seat.key[r] }
		q.ranked[r] = order.NewHeap(before, func(t *Ticket) *int { return &t.waiter.seat.index[r] })
	}
	return q
}

func (q *queue) len() int                { return q.ranked[byMaxWait].Len() }
func (q *queue) members() []*Ticket      { return q.ranked[byMaxWait].Members() }
func (q *queue) first(r ranking) *Ticket { return q.ranked[r].First() }

// ahead is about how many tickets come before t.
func (q *queue) ahead(t *Ticket) int {
	switch head := q.Head(); {
	case t == head:
		return 0
	case t.req.Priority < head.req.Priority:
		return q.len() - 1
	default:
		return min(max(t.waiter.seat.number-head.waiter.seat.number, 1), q.len()-1)
	}
}

// push adds t. It is ranked by how long replies are taking now.
func (q *queue) push(t *Ticket) {
	q.joined++
	lastCall, _ := t.terms.LastCall()
	t.waiter.seat = seat{
		turn:   order.Seat[*Ticket]{Request: t, Priority: t.req.Priority, Tenant: t.req.Tenant, Arrival: uint64(t.history.turn)},
		key:    [...]gate.Time{byDue: t.terms.Due(), byLastCall: lastCall, bySendBy: t.terms.SendBy, byMaxWait: gate.Time(t.terms.MaxWait), bySlot: gate.Never},
		number: q.joined,
	}
	for r, key := range t.waiter.seat.key {
		if key < gate.Never {
			q.ranked[r].Put(t)
		}
	}
	q.Join(&t.waiter.seat.turn)
}

// setSlot ranks t by a slot from the ledger, or if that is [gate.Never], by none.
func (q *queue) setSlot(t *Ticket, slot gate.Time) {
	q.ranked[bySlot].Remove(t)
	t.waiter.seat.key[bySlot] = slot
	if t.booked() {
		q.ranked[bySlot].Put(t)
	}
}

// remove takes t out. sent says that it has had its turn.
func (q *queue) remove(t *Ticket, sent bool) {
	for r := range rankings {
		q.ranked[r].Remove(t)
	}
	q.Quit(&t.waiter.seat.turn, sent)
}
