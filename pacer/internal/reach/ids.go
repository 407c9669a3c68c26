package reach

import "slices"

// ids tells a hidden limit for each account or channel from one over them all. One limit in place
// of many would hold every id for each one's pause, and learn a rate that none of them has.
//
// An item is called once, so its refusal is the whole route's. But if an id is refused that was called
// before, the pause is doubted for its siblings. If one of those is then served, the route's ids are apart.
type ids struct {
	called [128]uint16 // a fingerprint of some kinds that were lately called
	apart  []Pattern   // routes
}

// call notes a call of k, and reports whether there was one lately.
func (d *ids) call(k *Kind) (again bool) {
	var h uint32
	for _, feature := range k {
		h = h*31 + feature
	}
	slot, fingerprint := &d.called[h%uint32(len(d.called))], uint16(h>>16)
	again, *slot = *slot == fingerprint, fingerprint
	return again
}

// areApart reports whether k has a hidden limit of its own.
func (d *ids) areApart(k *Kind) bool {
	return slices.ContainsFunc(d.apart, func(route Pattern) bool { return route.differs(k) == 0 })
}

// served takes in a call that was served during a pause of l's that is doubted.
func (d *ids) served(l *Limit, a *Answer) {
	l.In = slices.DeleteFunc(l.In, func(p Pattern) bool { return p.differs(a.Kind) == 0 })
	route := routeOf(a.Call)
	if route.Wild != 0 && slices.ContainsFunc(l.In, func(p Pattern) bool { return route.differs(&p.Kind) == 0 }) {
		d.apart, l.Out = add(d.apart, route), add(l.Out, route)
	}
}

// A doubt says whether a hidden limit's pause is tested for the siblings of the calls that it refused.
type doubt uint8

const (
	undoubted doubt = iota
	doubted         // until the pause ends
	proved          // two tests in a row were refused, so it is not doubted again
)
