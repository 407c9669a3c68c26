package pacer

import (
	"math"
	"math/rand/v2"
	"time"
)

// A throttle learns the rate of a limit that no header reports, from the
// successes between refusals. Until there is a refusal it imposes nothing.
//
// An episode starts with a refusal and ends with the next success of a request
// sent after it. From the end of one episode to the end of the next, the server
// has granted at most what its limit allows, whatever its algorithm.
type throttle struct {
	began  moment // the start of the current or last episode
	latest tick   // the last refusal that was news
	streak int    // such refusals in the current episode; 0 between episodes
	hidden bool   // no reported limit explains the current episode

	since     time.Time // the end of the last episode, moved up by time spent idle
	successes float64   // since then
	expected  int       // sends until the last run's length is reached again
	lastSend  time.Time
	burst     float64 // the length of a run that no pace held back

	rate     float64 // requests a second; 0: none
	best     float64 // the highest rate measured, fading
	patience float64 // the successes over which the pace creeps up a tenth
}

const (
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute

	// A first episode is judged only if it is this brief and follows this many successes.
	briefPause = 2 * time.Second
	minSample  = 16

	// outgrown is how far the pace may creep before the limit is taken to be gone.
	outgrown = 1000
)

// pace is the rate to send at now: a little under what was measured, creeping
// up slowly at first and then fast, in case the limit has gone.
func (t *throttle) pace() float64 { return t.paceAfter(t.successes) }

func (t *throttle) paceAfter(successes float64) float64 {
	x := successes / t.patience
	return t.rate * 0.97 * math.Exp(0.1*x*x)
}

func (t *throttle) next() time.Time {
	if t.rate == 0 {
		return time.Time{}
	}
	return t.lastSend.Add(seconds(1 / t.pace()))
}

// sent notes a request, and reports whether it is the one that makes this run
// as long as the first. That is the likeliest time for a second refusal.
func (t *throttle) sent(now time.Time) (critical bool) {
	if t.streak == 0 && t.rate > 0 {
		t.since = t.since.Add(max(now.Sub(t.lastSend)-seconds(2/t.pace()), 0))
	}
	t.lastSend = later(t.lastSend, now)
	if t.expected == 0 {
		return false
	}
	t.expected--
	return t.expected == 0
}

// refused notes a refusal. Those of requests that were already in flight at
// the last one tell nothing new.
func (t *throttle) refused(sent tick, now moment, hidden bool) {
	if sent < t.latest {
		return
	}
	t.expected = 0
	if t.streak == 0 {
		t.began, t.hidden = now, hidden
	}
	t.latest = now.tick
	t.streak++
}

// pauseFor is the pause after a refusal that asks for the given one. A server
// that asks for the same short pause whatever its limit would use up a
// request's tries, so after a few the pause grows.
func (t *throttle) pauseFor(asked time.Duration) time.Duration {
	if t.hidden && t.streak > 3 && t.successes > 0 {
		return max(asked, t.backoff()/2)
	}
	return asked
}

// backoff is the pause after a refusal that names none.
func (t *throttle) backoff() time.Duration {
	d := min(firstBackoff<<min(max(t.streak-1, 0), 16), maxBackoff)
	return d*3/4 + rand.N(d/2)
}

func (t *throttle) succeeded(sent moment, rtt latency) {
	if t.streak > 0 && sent.tick > t.latest {
		if t.hidden {
			t.measure(sent.time, rtt)
			t.since, t.successes = sent.time, 0
		}
		t.streak = 0
	}
	t.successes++
	if t.streak == 0 && t.rate > 0 && t.pace() > outgrown*t.rate {
		t.rate, t.best, t.patience, t.since = 0, 0, 0, time.Time{}
	}
}

// measure sets the rate at the end of an episode.
func (t *throttle) measure(end time.Time, rtt latency) {
	pause := max(end.Sub(t.began.time), time.Millisecond)
	if t.rate == 0 {
		// Patience earned by a long first run must not prolong the low rate that a short second one sets.
		t.burst, t.patience = max(t.successes, 1), 0
	}
	switch span := end.Sub(t.since); {
	case t.rate > 0 || span < 10*pause+time.Minute:
		// Refusals that come whatever the pace would drive it to nothing, so
		// it stays within reach of the best.
		measured := t.successes / max(span, pause).Seconds()
		if measured < t.rate/2 {
			t.burst = max(t.burst, t.successes) // the pace was so far over the limit that the run was one burst
		}
		if t.successes < 20 {
			t.best *= 0.98
		}
		t.best = max(measured, t.best)
		t.rate = max(measured, t.best/2, min(t.sustained(), 4*measured))
	case pause <= briefPause && t.successes >= minSample:
		// A first guess, on the high side. After a brief pause, a wrong one costs little.
		t.rate = t.successes / pause.Seconds()
	default:
		// Otherwise one episode gives no rate, and may have been a stray.
		t.expected = max(int(t.successes)-1, 0)
	}
	// An episode costs a round trip's worth of refusals and a pause. Space episodes
	// so that those stay under a hundredth and a tenth, but while there have been
	// few episodes and few successes to go by, be quick to try for more.
	most := max(200*max(t.rate*rtt.smooth.Seconds(), 1), 10*t.rate*min(pause, briefPause).Seconds())
	t.patience = min(2*max(t.successes, t.patience, 1), most)
}

// sustained is the pace allowed at the end of the run, less what a burst could
// explain. A limiter that allows little burst saves nothing up while the pace is
// low, so the average of the whole run undersells it. The caller may not have
// used that pace, so it is a guess for one run and no floor for later ones.
func (t *throttle) sustained() (rate float64) {
	for tail := 2 * t.burst; t.rate > 0 && tail <= t.successes; tail *= 2 {
		rate = max(rate, t.paceAfter(t.successes-tail/2)*(1-t.burst/tail))
	}
	return rate
}
