package order

// An Amortiser says when to walk a whole queue. The walk is O(waiters), so it is
// amortised over arrivals and replies, which keeps the work for each request constant.
type Amortiser struct {
	Needed bool
	credit int
}

// Credit allows for a few steps of the walk.
func (a *Amortiser) Credit() {
	const steps = 4
	a.credit += steps
}

// Due reports whether to walk a queue of that length now, and if so takes it as done.
func (a *Amortiser) Due(length int) bool {
	if !a.Needed || a.credit < length {
		return false
	}
	a.Needed, a.credit = false, a.credit-length
	return true
}
