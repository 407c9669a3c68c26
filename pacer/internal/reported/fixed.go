package reported

// A fixed is a [refill] that gives nothing back before the reset. That is right for
// fixed windows and logs, and safe for any limiter.
type fixed struct{}

func (*fixed) observe(observation, *window) {}

func (*fixed) outlook(w *window) outlook { return outlook{period: w.reset.period()} }
