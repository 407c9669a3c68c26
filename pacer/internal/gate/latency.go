package gate

import "time"

// A Latency summarises how long something has been taking.
type Latency struct {
	usual, deviation time.Duration // smoothed as TCP smooths them (RFC 6298)
	slowest          time.Duration // fades slowly
	fastest          time.Duration
	samples          int
}

// slowestFade is about how many measurements a slowest one outlasts.
const slowestFade = 256

// Observe takes in one measurement.
func (l *Latency) Observe(d time.Duration) {
	l.samples++
	if l.samples == 1 {
		l.usual, l.fastest, l.deviation = d, d, d/8
	}
	l.deviation += ((d - l.usual).Abs() - l.deviation) / 4
	l.usual += (d - l.usual) / 8
	l.fastest = min(d, l.fastest)
	l.slowest = max(d, l.slowest-l.slowest/slowestFade)
}

// Exceed takes in something that was cut off after d. It may have needed any
// time, so it counts double: otherwise, with every request sent at the last
// moment, none would ever show that replies have slowed.
func (l *Latency) Exceed(d time.Duration) {
	if d > l.usual {
		l.Observe(2 * d)
	}
}

// Allow raises the slowest to d, which another process measured.
func (l *Latency) Allow(d time.Duration) { l.slowest = max(l.slowest, d) }

// Known reports whether anything has been measured.
func (l *Latency) Known() bool { return l.samples > 0 }

// Usual is the recent mean.
func (l *Latency) Usual() time.Duration { return l.usual }

// Slowest is the longest of late.
func (l *Latency) Slowest() time.Duration { return l.slowest }

// Least is a time that nothing is expected to beat: as far under the fastest as the usual is over it,
// once many have been measured. So a request had reached the server that long before its reply came.
func (l *Latency) Least() time.Duration {
	const many = 32
	if l.samples < many {
		return 0
	}
	return max(2*l.fastest-l.usual, 0)
}

// UsuallyOver reports whether there have been several measurements, and their recent mean is over d.
func (l *Latency) UsuallyOver(d time.Duration) bool {
	const several = 4
	return l.samples >= several && l.usual > d
}

// Ample is a time that is very seldom exceeded.
func (l *Latency) Ample() time.Duration {
	return min(l.usual+6*l.deviation, l.slowest+2*l.deviation)
}

// Transit is how long after it was sent a request has surely reached the server.
func (l *Latency) Transit() time.Duration { return time.Second + 4*l.slowest }

// Unevenness is how much closer together two requests may arrive than they were
// sent. Once many round trips have been seen, it is at most ceiling.
func (l *Latency) Unevenness(ceiling time.Duration) time.Duration {
	// The first few do not show the whole range, and may have to open connections.
	const unseen = 250 * time.Millisecond
	return min(l.slowest-l.fastest, ceiling) + unseen*8/time.Duration(8+l.samples)
}

// A ReplyTime is how long accepted requests take: until the reply begins, and from then until it ends.
type ReplyTime struct{ Head, Body Latency }

// Usual is the recent mean for a whole reply.
func (r *ReplyTime) Usual() time.Duration { return r.Head.Usual() + r.Body.Usual() }

// Ample is a time that a whole reply very seldom exceeds.
func (r *ReplyTime) Ample() time.Duration { return r.Head.Ample() + r.Body.Ample() }

// End takes in an attempt that ended so long after it was sent. head is when a successful
// reply began, or negative if none did. cutOff says that the caller's deadline ended it.
func (r *ReplyTime) End(took, head time.Duration, cutOff bool) {
	switch {
	case head < 0 && cutOff:
		r.Head.Exceed(took)
	case head < 0:
	case cutOff:
		r.Body.Exceed(took - head)
	default:
		r.Body.Observe(took - head)
	}
}
