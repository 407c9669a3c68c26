package learned

import (
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A rate works out the rate of a limit from the requests that are accepted between
// refusals. If 100 succeed in the 60 s from the end of one episode to the end of the
// next, the limit allows at least 100 a minute, whatever its algorithm. That stretch is a run.
//
// The pause may have been a penalty, and then the limit allows far more. So while the pace
// that was refused is far above the rate that is proved, the next run goes midway between them.
type rate struct {
	// The pace starts each run at base and creeps up, slowly at first, in case the limit
	// has gone. It has doubled after so many requests.
	base, toDouble float64

	measured float64 // the rate that runs have proved; zero until the second has ended
	burst    float64 // the most that the limit has granted at a pace far above its rate

	// The current run.
	requests float64
	since    gate.Time     // its start, moved up by the time in which no call was waiting
	sending  time.Duration // from then until the refusal

	inFlight            int
	lastSend, lastReply gate.Time

	// The runs since the last measurement. Less than a burst shows only how a log was
	// once filled, or how a pause was rounded, so short runs are measured together.
	sampled, sampledSeconds float64
	sampledRuns             int

	average  float64 // of the last measurement
	best     float64 // the highest that two in a row have reached
	declines int     // measurements in a row that did worse for going slower
}

// paceAfter is the requests a second to send at, after so many of a run.
func (r *rate) paceAfter(requests float64) float64 {
	x := requests / r.toDouble
	return r.base * math.Exp2(x*x)
}

func (r *rate) next() gate.Time {
	if r.base == 0 {
		return r.lastSend
	}
	return r.lastSend.Add(time.Duration(min(1/r.paceAfter(r.requests), gate.LongestWait.Seconds()) * float64(time.Second)))
}

// outgrown reports whether the pace has crept so far past the rate that the limit must have gone.
func (r *rate) outgrown() bool { return r.requests > 3*r.toDouble }

// restart forgets the rate.
func (r *rate) restart(now gate.Time) {
	*r = rate{since: now, inFlight: r.inFlight, lastSend: r.lastSend, lastReply: r.lastReply}
}

// resume starts from a rate that was measured earlier.
func (r *rate) resume(measured float64, at gate.Time) {
	r.restart(at)
	r.base, r.measured, r.toDouble, r.lastSend = underRate*measured, measured, max(measured*longestDoubling.Seconds(), amplyManyToDouble), at
}

// send notes a request that could have gone at the given time, for all that a pause held it.
func (r *rate) send(now, resumesAt gate.Time) {
	if r.inFlight == 0 {
		r.since += max(now-max(r.lastReply, resumesAt, r.next(), r.since), 0)
	}
	r.inFlight++
	r.requests++
	r.lastSend = max(r.lastSend, now)
}

// land notes the end of an attempt. uncounted says that the limit granted it nothing.
func (r *rate) land(now gate.Time, uncounted bool) {
	r.inFlight, r.lastReply = r.inFlight-1, now
	if uncounted {
		r.requests = max(r.requests-1, 0)
	}
}

// stop notes the refusal that ends the run's sending.
func (r *rate) stop(now gate.Time) { r.sending = max(min(r.lastSend, now).Sub(r.since), 0) }

const (
	underRate = 0.97 // the part of a proved rate that the next run starts at
	underEdge = 0.94 // the part of a pace that was kept up until shortly before a refusal that is proved

	mostSampledRuns   = 4
	leastSample       = 8   // requests
	amplyManyToDouble = 150 // requests to a doubling that make refusals rare enough at any rate
	longestDoubling   = 150 * time.Second
)

// measure ends the run at the given time, after an episode of the given length, which the
// server may have stated, and sets the pace of the next. It reports false once going slower has not made refusals rarer.
func (r *rate) measure(end gate.Time, pause time.Duration, stated bool) (helps bool) {
	run, first := r.requests, r.base == 0
	refusedPace := run / r.sending.Seconds()
	if run <= 1 {
		refusedPace = 1 / max(r.sending, leastGrace).Seconds()
	}
	r.sampled, r.sampledSeconds = r.sampled+run, r.sampledSeconds+max(end.Sub(r.since), pause, time.Millisecond).Seconds()
	average := max(r.sampled, 1) / r.sampledSeconds

	// A pace that was kept up for twice the burst was no burst.
	proved, lasted := average, !first && run > 2*r.burst+2 && r.sending > time.Second
	if lasted {
		proved = max(average, underEdge*min(r.paceAfter(run-r.burst-1), 2*refusedPace))
	} else if first || r.base > 2*average {
		r.burst = max(r.burst, run)
	}
	r.requests, r.since, r.sampledRuns = 0, end, r.sampledRuns+1
	if !first && !lasted && r.sampled < max(r.burst*0.9, leastSample) && r.sampledRuns < mostSampledRuns {
		return true
	}

	const worse, mostDeclines = 0.85, 2
	r.declines++
	if first || r.base > r.best || average >= min(worse*r.best, r.base) {
		r.declines = 0
	}
	agrees := math.Abs(proved-r.measured) < r.measured*(1-worse)
	halved := proved < r.measured/2
	if !first { // the first run began with all that the limit had saved up
		r.measured, r.best = proved, max(r.best, min(average, r.average))
	}
	r.average = average

	r.setPace(ending{first, lasted, agrees, halved, stated, proved, refusedPace, pause})
	r.sampled, r.sampledSeconds, r.sampledRuns = 0, 0, 0
	return r.declines < mostDeclines
}

// An ending is what the end of a run showed.
type ending struct {
	first  bool // it was the first run
	lasted bool // its pace was kept up for longer than a burst
	agrees bool // it proved about the same rate as the run before
	halved bool // or under half of that
	stated bool // the server said how long to pause

	proved, refusedPace float64 // requests a second
	pause               time.Duration
}

// setPace sets the pace that the next run starts at, and how slowly it creeps up.
func (r *rate) setPace(e ending) {
	switch {
	case e.first || !e.lasted && e.refusedPace > 2*e.proved && e.pause > longPause:
		r.base, r.toDouble = math.Sqrt(e.proved*max(e.refusedPace, e.proved)), 3*r.sampled
	case e.agrees:
		r.base, r.toDouble = underRate*e.proved, max(2*r.toDouble, 3*r.sampled)
	case e.lasted: // the more that a refusal costs, the slower the creep
		r.base, r.toDouble = underRate*e.proved, max(3*r.sampled, 5*e.proved*e.pause.Seconds())
	default:
		r.base, r.toDouble = underRate*e.proved, 3*r.sampled
	}
	if e.pause > gate.LongestGuess && !e.lasted {
		// Spreading over a long window would save one refusal, and could end a job a window late.
		r.base = max(r.base, r.sampled/time.Minute.Seconds())
	}
	// A rate that rests on bare refusals may be a passing trouble's, so it must soon be outgrown.
	slowest := r.base * longestDoubling.Seconds()
	if e.halved {
		slowest = r.sampled // as may one that fell so far, as when an outage was measured with it
	} else if e.stated {
		slowest = max(slowest, r.base*5*e.pause.Seconds(), amplyManyToDouble)
	}
	r.toDouble = max(min(r.toDouble, slowest), leastSample)
}
