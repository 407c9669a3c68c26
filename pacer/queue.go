package pacer

import "container/heap"

// An order is one way of ranking the tickets in a queue.
type order int

const (
	byTurn     order = iota // who goes next
	byDue                   // whose patience with spacing ends first
	byDeadline              // whose context ends first
	byMaxWait               // who accepts the shortest pause
	orders
)

// A queue holds the tickets waiting in one lane. It ranks them in every order
// at once, so that no event has to walk it.
type queue [orders]ranking

func newQueue() *queue {
	var q queue
	for o := range orders {
		q[o].order = o
	}
	return &q
}

func (q *queue) len() int { return len(q[byTurn].tickets) }

// first returns the ticket that ranks first in the order, or nil.
func (q *queue) first(o order) *Ticket {
	if len(q[o].tickets) == 0 {
		return nil
	}
	return q[o].tickets[0]
}

func (q *queue) push(t *Ticket) {
	for o := range orders {
		if t.ranked(o) {
			heap.Push(&q[o], t)
		}
	}
}

func (q *queue) remove(t *Ticket) {
	for o := range orders {
		if t.ranked(o) {
			heap.Remove(&q[o], t.index[o])
		}
	}
}

func (t *Ticket) ranked(o order) bool {
	return o == byTurn || o == byMaxWait || !t.deadline.IsZero()
}

// ahead reports whether t's turn comes before u's.
func (t *Ticket) ahead(u *Ticket) bool {
	if t.req.Priority != u.req.Priority {
		return t.req.Priority > u.req.Priority
	}
	return t.turn < u.turn
}

// A ranking is a [heap.Interface] over tickets.
type ranking struct {
	order   order
	tickets []*Ticket
}

func (r *ranking) Len() int { return len(r.tickets) }

func (r *ranking) Less(i, j int) bool {
	a, b := r.tickets[i], r.tickets[j]
	switch r.order {
	case byDue:
		return a.due.Before(b.due)
	case byDeadline:
		return a.deadline.Before(b.deadline)
	case byMaxWait:
		return a.req.MaxWait < b.req.MaxWait
	}
	return a.ahead(b)
}

func (r *ranking) Swap(i, j int) {
	s := r.tickets
	s[i], s[j] = s[j], s[i]
	s[i].index[r.order], s[j].index[r.order] = i, j
}

func (r *ranking) Push(x any) {
	t := x.(*Ticket)
	t.index[r.order] = len(r.tickets)
	r.tickets = append(r.tickets, t)
}

func (r *ranking) Pop() any {
	last := len(r.tickets) - 1
	t := r.tickets[last]
	r.tickets[last] = nil
	r.tickets = r.tickets[:last]
	return t
}
