package pacer

import (
	"cmp"
	"slices"
	"time"
)

// timerSlack is how late a timer may fire without slowing the pace.
const timerSlack = 5 * time.Millisecond

// judge gathers everything that keeps t from being sent now.
func (s *scope) judge(t *Ticket, now time.Time) verdict {
	var v verdict
	l := t.lane
	for _, m := range l.meters {
		m.judge(&v, &t.req, s.pacer.Strategy, s.rtt, now)
	}
	paused := hold{until: later(s.pausedUntil, l.pausedUntil), reason: ReasonPaused}
	if len(l.meters) > 0 {
		paused.meter = l.meters[0]
	}
	v.firm.extend(paused)
	v.guide.extend(hold{until: later(l.throttle.next(), l.fleet.restUntil), reason: ReasonSpacing})
	l.recovery.judge(&v)
	if !t.known {
		l.contact.judge(&v)
	}
	if s.maxRate != nil {
		if short := 1 - s.maxRate.TokensAt(now); short > 0 {
			v.firm.extend(hold{until: now.Add(seconds(short / float64(s.maxRate.Limit()))), reason: ReasonMaxRate})
		}
	}
	if most := s.pacer.MaxInFlight; most > 0 && s.open >= most {
		v.pending.extend(hold{until: never, reason: ReasonMaxInFlight})
	}
	return v
}

// tooLong returns the error for t if v is known to hold it for longer than it can wait.
func (s *scope) tooLong(t *Ticket, v verdict, now time.Time) error {
	if !v.firm.active(now) {
		return nil
	}
	late := !t.deadline.IsZero() && !v.firm.until.Before(t.deadline)
	if late || v.firm.until.Sub(now) > t.req.MaxWait {
		return newWaitError(s.describe(v.firm), late)
	}
	return nil
}

// arrive admits, fails or queues a new ticket.
func (s *scope) arrive(t *Ticket, now time.Time) {
	t.scope = s
	s.users++
	s.peak = max(s.peak, s.users)
	if t.turn == 0 {
		t.turn = s.moment(now).tick
	}
	l, known := s.resolve(&t.req)
	t.assign(l)
	t.known = known

	v := s.judge(t, now)
	t.err = s.tooLong(t, v, now)
	if t.err == nil && t.req.MaxWait < 0 {
		t.err = s.mustWait(t, v, now)
	}
	if t.err != nil {
		s.leave(t, now)
		return
	}
	free := len(s.busy) == 0 && !v.binding().active(now) && !v.spacing().active(now)
	if (free || t.req.MaxWait < 0) && !s.pacer.sharing(now) {
		s.grant(t, now)
		return
	}

	t.wake = make(chan struct{}, 1)
	t.wait = s.describe(hold{reason: ReasonQueue})
	s.sortCredit += 4
	s.enqueue(t)
	s.dispatch(now)
	if t.state == queued && !t.news && (s.exchanging.IsZero() || t.lane.waiting() > 1) {
		if cause := v.cause(now); cause.active(now) {
			t.wait = s.describe(cause)
		}
		t.news = true
		t.signal()
	}
}

// mustWait returns the error for a ticket that will not wait, unless the budget
// covers it and everyone ahead of it.
func (s *scope) mustWait(t *Ticket, v verdict, now time.Time) error {
	if v.binding().active(now) {
		return newWaitError(s.describe(v.cause(now)), false)
	}
	if l := t.lane; l.queue != nil && l.queue.first(byTurn).ahead(t) && !l.covers(&t.req, l.waiting()+1) {
		return newWaitError(s.describe(hold{reason: ReasonQueue}), false)
	}
	t.deadline, t.due = cmp.Or(t.deadline, never), now
	return nil
}

func (s *scope) enqueue(t *Ticket) {
	l := t.lane
	if l.queue == nil {
		l.queue = newQueue()
		s.busy = append(s.busy, l)
	}
	l.joined++
	t.place = l.joined
	l.queue.push(t)
}

func (s *scope) dequeue(t *Ticket) {
	l := t.lane
	if l.queue.remove(t); l.queue.len() == 0 {
		l.queue = nil
		s.busy = slices.DeleteFunc(s.busy, func(b *lane) bool { return b == l })
	}
}

// dispatch admits every waiter whose time has come, and sets the scope's one
// timer for the next.
func (s *scope) dispatch(now time.Time) {
	s.regroup()
	next := never
	for again := len(s.busy) > 0; again; {
		again, next = s.step(now)
	}
	switch {
	case next.Equal(never):
		if s.timer != nil {
			s.timer.Stop()
			s.timer = nil
		}
	case s.timer != nil:
		s.timer.Reset(next.Sub(now))
	default:
		s.timer = time.AfterFunc(next.Sub(now), func() {
			s.pacer.mu.Lock()
			defer s.pacer.mu.Unlock()
			s.dispatch(time.Now())
		})
	}
}

// A claim reserves a meter, for one step, for the waiter that it holds back.
// Without it, small calls in other lanes could starve a large one.
type claim struct {
	step    tick
	binding bool
}

// step looks at the head of each queue in turn. It stops at the first change
// that it makes; if there is none to make, it returns when to look again.
func (s *scope) step(now time.Time) (changed bool, next time.Time) {
	slices.SortFunc(s.busy, func(a, b *lane) int {
		if a.queue.first(byTurn).ahead(b.queue.first(byTurn)) {
			return -1
		}
		return 1
	})
	step, next := s.moment(now).tick, never
	for _, l := range s.busy {
		t := l.queue.first(byTurn)
		if s.move(t) {
			return true, never
		}
		v := s.judge(t, now)
		if v.firm.active(now) && s.failImpatient(l, now) {
			return true, never
		}
		if due := l.due(); slices.ContainsFunc(l.meters, func(m *meter) bool {
			return m.claimed.step == step && (m.claimed.binding || due.After(now))
		}) {
			if due.After(now) {
				next = earlier(next, due)
			}
			continue
		}

		h := v.binding()
		if !h.active(now) {
			t.limitSpacing(&v, now)
			h = v.spacing()
		}
		if s.pacer.sharing(now) && (!h.active(now) || t.awaitsFleet(v, now)) {
			if at := s.consult(t, now); at.After(now) {
				next = earlier(next, at)
				continue
			}
		}
		if !h.active(now) {
			s.dequeue(t)
			s.grant(t, s.sendTime(t, h, now))
			t.signal()
			return true, never
		}
		if h.meter != nil {
			h.meter.claimed = claim{step, v.binding().active(now)}
		}
		s.tell(t, v.cause(now))
		next = earlier(next, h.until)
	}
	return false, next
}

// sendTime is the time to space the next request from. A ticket that its timer
// woke a little late counts as sent on time, or lateness would add up.
func (s *scope) sendTime(t *Ticket, h hold, now time.Time) time.Time {
	if !t.spacedSince.IsZero() && now.Sub(h.until) < timerSlack {
		return h.until
	}
	return now
}

// limitSpacing cuts short the spacing of t, the head of its queue, to suit its
// MaxWait and the deadlines that have a say.
func (t *Ticket) limitSpacing(v *verdict, now time.Time) {
	if !v.spacing().active(now) {
		return
	}
	if t.spacedSince.IsZero() {
		t.spacedSince = now
	}
	most := t.spacedSince.Add(t.req.MaxWait)
	if !t.deadline.IsZero() {
		most = earlier(most, t.spacedSince.Add(t.deadline.Sub(t.spacedSince)/2))
	}
	v.guide.until = earlier(v.guide.until, most)
	v.courtesy.until = earlier(v.courtesy.until, earlier(most, t.lane.due()))
}

// failImpatient fails one waiter of l that cannot sit out its hold, if there is one.
func (s *scope) failImpatient(l *lane, now time.Time) bool {
	for _, o := range [...]order{byTurn, byDeadline, byMaxWait} {
		t := l.queue.first(o)
		if t == nil {
			continue
		}
		if s.move(t) {
			return true
		}
		if err := s.tooLong(t, s.judge(t, now), now); err != nil {
			s.fail(t, err, now)
			return true
		}
	}
	return false
}

func (s *scope) fail(t *Ticket, err error, now time.Time) {
	t.err = err
	s.dequeue(t)
	s.leave(t, now)
	t.signal()
}

// tell has t announce its wait, unless it is much as announced before.
func (s *scope) tell(t *Ticket, h hold) {
	w := s.describe(h)
	same := w.Reason == t.wait.Reason && w.Limit == t.wait.Limit
	if same && (w.Reason == ReasonProbe || w.Until.Sub(t.wait.Until).Abs() <= time.Second) {
		return
	}
	t.wait, t.news = w, true
	t.signal()
}

// move puts a waiter in the lane that its route now draws on, and reports
// whether that is another.
func (s *scope) move(t *Ticket) bool {
	l, known := s.resolve(&t.req)
	if t.known = known; l == t.lane {
		return false
	}
	s.dequeue(t)
	t.assign(l)
	s.enqueue(t)
	return true
}

// regroup moves every waiter that new knowledge has left in the wrong lane.
// That walks the queues, so it waits until arrivals and replies have paid for
// it, which keeps the work per request constant. Meanwhile each waiter is
// still moved when it reaches the head.
func (s *scope) regroup() {
	waiting := s.users - s.open
	if !s.misplaced || s.sortCredit < waiting {
		return
	}
	s.misplaced, s.sortCredit = false, s.sortCredit-waiting
	for _, l := range slices.Clone(s.busy) {
		for _, t := range slices.Clone(l.queue[byTurn].tickets) {
			s.move(t)
		}
	}
}
