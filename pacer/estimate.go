package pacer

import (
	"math"
	"time"
)

// Estimate returns how long n more requests like r would take, after those
// already queued. It reports false if no reply has yet shown what r draws on.
func (p *Pacer) Estimate(r Request, n int) (time.Duration, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.scopes.byID[r.Scope]
	if s == nil {
		return 0, false
	}
	now := time.Now()
	l, known := s.resolve(&r)
	if !known {
		return 0, false
	}
	if n = max(n, 0); n == 0 && l.waiting() == 0 {
		return 0, true
	}

	job := job{n: float64(n) + float64(l.waiting()), strategy: p.Strategy, backlog: r.Backlog > 0, top: s.topRate(l)}
	job.start = max(s.pausedFor(l).Sub(now).Seconds(), 0)
	finish := job.start + (job.n-1)/job.top
	for _, m := range l.meters {
		if cost := m.price(&r).amount * m.share.weight(); cost > 0 && !m.concurrent() {
			m.advance(now)
			finish = max(finish, m.finish(job, min(cost, m.quota), s.rtt, now))
		}
	}
	return seconds(finish) + s.rtt.smooth, true
}

// A job is a batch to be estimated. Times are in seconds from now.
type job struct {
	n        float64
	start    float64 // when any pause ends
	top      float64 // requests a second, were there no budget
	strategy Strategy
	backlog  bool // the caller passes its backlog
}

// topRate is how fast l's callers could go if no count held them back.
func (s *scope) topRate(l *lane) float64 {
	workers := math.Inf(1)
	// A few calls made one by one may be no more than a look at the budget.
	if s.peak > 1 || s.replies > 4 {
		workers = float64(s.peak)
	}
	if most := s.pacer.MaxInFlight; most > 0 {
		workers = min(workers, float64(most))
	}
	for _, m := range l.meters {
		if m.concurrent() {
			workers = min(workers, float64(m.room))
		}
	}
	top := workers / s.rtt.smooth.Seconds()
	if s.maxRate != nil {
		top = min(top, float64(s.maxRate.Limit()))
	}
	if l.throttle.rate > 0 {
		top = min(top, l.throttle.rate)
	}
	return top
}

// finish returns when m would admit the last request of j.
func (m *meter) finish(j job, cost float64, rtt latency, now time.Time) float64 {
	left, quota := max(m.available(), 0)/cost, m.quota/cost
	if !m.counted {
		return j.start + j.n*cost/m.refill.rate
	}
	if m.refill.kind == bucket && m.refill.rate > 0 {
		return j.drain(left, quota, m.refill.rate/cost)
	}
	barelyUsed := m.stated.Remaining >= m.quota-max(cost, m.quota/4)
	if m.key.window > 0 && m.stated.Refill != RefillAtReset && barelyUsed && !m.refill.misfit && m.reset.reported {
		// Every reset so far is the time that a bucket would take to fill, which
		// is far likelier than a window that happens to end just then.
		return j.drain(left, quota, quota/m.key.window.Seconds())
	}

	left, quota = math.Floor(left+epsilon), math.Floor(quota+epsilon)
	period := m.likelyPeriod().Seconds()
	aim, resume := m.reset.span.early.Sub(now).Seconds(), m.reset.resume.Sub(now).Seconds()
	if !m.reset.reported {
		aim = resume
	}
	if resume <= j.start {
		// That window is over. The next one ends a whole number of periods later.
		skip := period * (math.Floor((j.start-resume)/period) + 1)
		left, aim, resume = quota, aim+skip, resume+skip
	}
	fits := min(left, math.Floor(j.top*(resume-j.start)))
	if j.n <= fits {
		return j.start + j.within(j.n, left, quota, aim-j.start)
	}
	each := max(min(quota, math.Floor(j.top*period)), 1)
	whole := math.Ceil((j.n-fits)/each) - 1
	opening := resume + whole*period + rtt.smooth.Seconds()
	return opening + j.within(j.n-fits-whole*each, quota, quota, aim+period-resume)
}

// within returns how long n requests take in a window with that much left and
// that long to spread it over.
func (j job) within(n, left, quota, horizon float64) float64 {
	fast := n
	switch {
	case j.strategy == Even:
		fast = 0
	case j.strategy == Balanced && !j.backlog:
		fast = min(n, max(math.Ceil(left-quota/2), 0))
	}
	rush := fast / j.top
	return max(n/j.top, rush+max(horizon-rush, 0)*(n-fast)/(left-fast+1))
}

// drain returns when a bucket would admit the last request of j, by following
// its level in small steps.
func (j job) drain(level, size, rate float64) float64 {
	const steps = 200
	t, n := j.start, j.n
	level = min(level+rate*t, size)
	for n > epsilon {
		speed, backlog := j.top, 0.0
		if j.backlog {
			backlog = n
		}
		if j.strategy.spreads(level, size, backlog) {
			toFull := size - level
			if j.strategy == Even {
				toFull = size
			}
			speed = min(speed, rate*(1+level/toFull))
		}
		step := min(n, size/steps)
		if n > 20*size {
			step = n - 20*size // far from the end, only the refill matters
		}
		dt := max(step/speed, (step-level)/rate)
		t, n, level = t+dt, n-step, min(level+rate*dt-step, size)
	}
	return t
}

// likelyPeriod is period, except that the part of a first window seen so far is
// taken to belong to a window of a usual length.
func (m *meter) likelyPeriod() time.Duration {
	period := m.period()
	if m.key.window > 0 || !m.reset.reported {
		return period
	}
	if m.reset.rolled {
		return period + time.Second/2 // the first reply of a window comes a little after it opens
	}
	for _, usual := range []time.Duration{time.Minute, 15 * time.Minute, time.Hour, 24 * time.Hour} {
		if period <= usual+time.Second {
			return usual
		}
	}
	return period
}
