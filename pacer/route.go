package pacer

import (
	"hash/maphash"
	"maps"
	"time"
)

const (
	// maxDepth is how many leading path segments are compared.
	maxDepth = 8

	// maxRoutes bounds the entries of one scope's route table.
	maxRoutes = 4096
)

// routes remembers which lane each route of a scope draws on. It keeps only
// hashes, since paths can be long and can hold secrets.
type routes struct {
	seed  maphash.Seed
	lanes map[uint64]*lane
}

// A route is a request's place in the API.
type route struct{ model, method, path string }

// key hashes a route, or with whole false, a prefix of routes. An empty method
// stands for any.
func (rs *routes) key(r route, whole bool) uint64 {
	return maphash.Comparable(rs.seed, struct {
		route
		whole bool
	}{r, whole})
}

// prefixes yields r's path cut at each segment, longest first, and then the empty path.
func (r route) prefixes(yield func(route) bool) {
	var cuts [maxDepth + 1]int
	n := 1
	for i := 1; i <= len(r.path) && n < len(cuts); i++ {
		if i == len(r.path) || r.path[i] == '/' {
			cuts[n] = i
			n++
		}
	}
	for n--; n >= 0; n-- {
		if !yield(route{r.model, r.method, r.path[:cuts[n]]}) {
			return
		}
	}
}

// own returns the lane that r's own replies named, or nil.
func (rs *routes) own(r route) *lane { return rs.lanes[rs.key(r, true)] }

// find returns r's lane. An unseen route borrows from the routes that share the
// longest prefix with it, and last of all from the lane with the most routes.
func (rs *routes) find(r route) *lane {
	if l := rs.own(r); l != nil {
		return l
	}
	for p := range r.prefixes {
		if l := rs.lanes[rs.key(p, false)]; l != nil {
			return l
		}
		p.method = ""
		if l := rs.lanes[rs.key(p, false)]; l != nil {
			return l
		}
	}
	return nil
}

// bind records that r draws on l, and reports whether that may have changed
// the lane of any route.
func (rs *routes) bind(r route, l *lane, now time.Time) (changed bool) {
	old := rs.own(r)
	if old == l {
		return false
	}
	changed = rs.find(r) != l
	if len(rs.lanes) >= maxRoutes && !rs.makeRoom(now) {
		return false
	}
	rs.lanes[rs.key(r, true)] = l
	l.routes++
	if old != nil {
		old.routes--
	}

	lend := func(p route) {
		k := rs.key(p, false)
		if rival := rs.lanes[k]; rival == nil || rival != l && l.outranks(rival) {
			changed = changed || rival != nil
			rs.lanes[k] = l
		}
	}
	for p := range r.prefixes {
		// That one route reports no limit says little about the others.
		if p.path != "" {
			lend(p)
		}
		if p.method = ""; len(l.meters) > 0 && (p.path != "" || !l.narrow()) {
			lend(p)
		}
	}
	return changed
}

// makeRoom forgets the routes of the lane with the most, which they will borrow
// anyway, and if that is not enough, of the others too. A lane that is paused
// keeps its routes.
func (rs *routes) makeRoom(now time.Time) bool {
	var widest *lane
	for _, l := range rs.lanes {
		if widest == nil || l.routes > widest.routes {
			widest = l
		}
	}
	fallback := rs.key(route{model: widest.model}, false)
	for _, all := range [...]bool{false, true} {
		maps.DeleteFunc(rs.lanes, func(k uint64, l *lane) bool {
			return (all || l == widest) && k != fallback && !l.blockedUntil().After(now)
		})
		if len(rs.lanes) < maxRoutes*3/4 {
			break
		}
	}
	return len(rs.lanes) < maxRoutes
}

// outranks reports whether l is a better guess than rival for an unseen route.
func (l *lane) outranks(rival *lane) bool {
	switch {
	case len(l.meters) == 0 || len(rival.meters) == 0:
		return len(l.meters) > 0
	case l.narrow() != rival.narrow():
		return rival.narrow()
	}
	return l.routes > rival.routes
}
