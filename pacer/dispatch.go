package pacer

import (
	"cmp"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/order"
)

// A dispatcher decides which lane is looked at, and when. A lane that is held is parked
// at the gate that holds it, and is looked at again only when its own timer fires or
// something happens at that gate. So a reply wakes only the queues that it concerns.
type dispatcher struct {
	parked map[gate.Gate][]*lane
	queue  order.Heap[*lane] // of those that are ready to be looked at
}

func newDispatcher() dispatcher {
	before := func(a, b *lane) bool { return a.rank.before(b.rank) }
	return dispatcher{map[gate.Gate][]*lane{}, order.NewHeap(before, func(l *lane) *int { return &l.index })}
}

// A rank says whose turn comes first, among lanes.
type rank struct {
	priority     int
	served, turn gate.Tick
}

func (r rank) before(o rank) bool {
	return cmp.Or(cmp.Compare(o.priority, r.priority), cmp.Compare(r.served, o.served), cmp.Compare(r.turn, o.turn)) < 0
}

// rankOf returns t's rank, were it the head of a lane last served then.
func rankOf(t *Ticket, served gate.Tick) rank { return rank{t.req.Priority, served, t.history.turn} }

// ready has l looked at by the next run.
func (d *dispatcher) ready(l *lane) {
	l.rank = rankOf(l.queue.Head(), l.served)
	d.queue.Put(l)
}

// wake readies the lanes that are parked at a gate.
func (d *dispatcher) wake(g gate.Gate) {
	for _, l := range d.parked[g] {
		d.ready(l)
	}
}

// changed notes that a waiter has left l, which may have ended its claim on a gate.
func (d *dispatcher) changed(l *lane) {
	g := l.held.gate
	d.park(l, hold{})
	d.wake(g)
	if l.queue.len() > 0 {
		d.ready(l)
		return
	}
	d.queue.Remove(l)
	l.timer.Stop()
}

// park moves l to the gate of a hold, or to none.
func (d *dispatcher) park(l *lane, h hold) {
	from := l.held.gate
	l.held = h
	if from == h.gate {
		return
	}
	if from != nil {
		d.parked[from] = slices.DeleteFunc(d.parked[from], func(other *lane) bool { return other == l })
		if len(d.parked[from]) == 0 {
			delete(d.parked, from)
		}
	}
	if h.gate != nil {
		d.parked[h.gate] = append(d.parked[h.gate], l)
	}
}

// run admits every waiter of the ready lanes whose time has come, and parks the lanes that are held.
func (d *dispatcher) run(now gate.Time) {
	for d.queue.Len() > 0 {
		l := d.queue.First()
		d.queue.Remove(l)
		h, next, changed := l.step(now)
		if changed {
			continue
		}
		from := l.held
		d.park(l, h)
		if from.gate != h.gate || from.binds != h.binds {
			d.wake(from.gate)
		}
		l.wakeAt(next, now)
	}
}

// longestSleep bounds a timer, which does not run while a laptop sleeps. It also lets a
// long hold be lifted early, for a test or by news from the ledger.
const longestSleep = 30 * time.Second

// wakeAt sets the lane's timer.
func (l *lane) wakeAt(next, now gate.Time) {
	if next < gate.Never {
		l.timer.Reset(min(next.Sub(now), longestSleep))
	} else {
		l.timer.Stop()
	}
}

// onTimer looks at the lane, and at those that are parked with it.
func (l *lane) onTimer() {
	p := l.scope.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.queue.len() > 0 {
		p.dispatcher.wake(l.held.gate)
		p.dispatcher.ready(l)
		p.dispatcher.run(p.clock.Now())
	}
}

// addClaim holds t if a request whose turn comes first is waiting for the quota at g.
// Without this, small calls in other lanes could starve a large one.
func (d *dispatcher) addClaim(v *gate.Verdict, t *Ticket, g gate.Gate, now gate.Time) {
	if len(d.parked) == 0 {
		return
	}
	if _, ok := g.(gate.Quota); !ok || v.Longest().Until > now {
		return
	}
	own, served := (*lane)(nil), t.scope.newcomer()
	if t.waiter != nil {
		own, served = t.waiter.lane, t.waiter.lane.served
	}
	for _, l := range d.parked[g] {
		if l == own || l.held.guessed || l.held.Reason == ReasonQueue || !rankOf(l.queue.Head(), l.served).before(rankOf(t, served)) {
			continue
		}
		if l.held.binds {
			v.Add(gate.Pending, gate.Never, ReasonQueue)
		} else {
			v.Add(gate.Spacing, gate.Never, ReasonQueue)
		}
	}
}
