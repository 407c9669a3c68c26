package reported

import "github.com/ratepace/ratepace/pacer/internal/gate"

// A sliding is a [refill] that gives back the previous window's spending over the current one.
// If a count lacks 30 from the last window, and the reset is 15 s away, 2 return each second.
type sliding struct {
	rate  float64
	until gate.Time
}

func (s *sliding) observe(o observation, w *window) {
	returning := min(o.carriedOver, w.spentLastWindow) // a quota that is not stated may have fallen
	if o.shared {
		returning = o.carriedOver - 1 // the last request of another may have been missed
	}
	s.rate, s.until = max(returning, 0)/o.end.late.Sub(o.sent).Seconds(), o.end.late
}

func (s *sliding) outlook(w *window) outlook {
	return outlook{period: w.reset.period(), rate: s.rate, until: s.until, slides: true}
}

// looksSliding reports whether a limit looks like a sliding window, now that o has come.
func (c *classifier) looksSliding(o *observation, w *window) bool {
	// A sliding window is probed late, which can hide that it is none. So a verdict needs new signs to last.
	const mostWithoutSign = 32
	if o.where == nextWindow {
		c.windowsWithoutSign++
	}
	switch {
	case o.where == nextWindow && o.beforeReset, o.penalty, o.Refill == gate.RefillAtReset && o.shared: // no sign either way
	case o.refused && o.shared:
		return false
	case o.shared && o.rose, !o.shared && outlastsWindow(o, w):
		c.windowsWithoutSign = 0
		return true
	case o.followsLast && w.spentLastWindow > w.quota/2 && (o.carriedOver < 1 || o.shared && o.carriedOver < w.quota/4):
		return false // the window opened whole
	}
	return w.outlook.slides && c.windowsWithoutSign < mostWithoutSign
}

// outlastsWindow reports whether o's count includes a request that
// counts for longer than a window, as none does unless the window slides.
func outlastsWindow(o *observation, w *window) bool {
	length := w.Period()
	if !w.periodIsExact() {
		length += max(precision(&o.Limit)/2, length/8) // the longest reset is only a floor
	}
	lengthKnown := w.reset.rolled || o.followsLast || o.Window > 0 && o.spentSoFar > w.quota
	countsAtLeast := o.age + max(o.end.early.Sub(o.sent)-precision(&o.Limit), 0)
	return lengthKnown && countsAtLeast > length && o.age < 2*w.Period() // any older is not this client's
}
