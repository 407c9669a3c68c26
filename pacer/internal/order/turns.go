package order

import "cmp"

// Turns says who goes next: the highest priority, and within that the tenant that
// will have had least once its next request has gone.
//
// This is self-clocked fair queueing. A tenant that joins starts level with the
// one served last, so nothing need be kept of a tenant that is not waiting.
type Turns[T any] struct {
	cost   func(T) float64
	lines  Heap[*line[T]]
	levels map[int]*level[T] // by priority
}

// A Seat is one request's place in [Turns].
type Seat[T any] struct {
	Request  T
	Priority int
	Tenant   string
	Arrival  uint64 // orders one tenant's requests

	line  *line[T]
	index int
}

// A level is the requests of one priority.
type level[T any] struct {
	waiting  int
	clock    float64 // what the tenant served last has had
	byTenant map[string]*line[T]
}

// A line is one tenant's requests of one priority.
type line[T any] struct {
	level     *level[T]
	seats     Heap[*Seat[T]]
	had, next float64 // so far, and with its first request
	index     int
}

// NewTurns returns Turns in which a request's turn costs its tenant so much.
func NewTurns[T any](cost func(T) float64) Turns[T] {
	before := func(a, b *line[T]) bool {
		s, u := a.seats.First(), b.seats.First()
		return cmp.Or(cmp.Compare(u.Priority, s.Priority), cmp.Compare(a.next, b.next), cmp.Compare(s.Arrival, u.Arrival)) < 0
	}
	return Turns[T]{cost, NewHeap(before, func(l *line[T]) *int { return &l.index }), map[int]*level[T]{}}
}

// Head returns the request whose turn it is. There must be one.
func (t *Turns[T]) Head() T { return t.lines.First().seats.First().Request }

// WaitingAt is how many requests have the given priority.
func (t *Turns[T]) WaitingAt(priority int) int {
	if lv := t.levels[priority]; lv != nil {
		return lv.waiting
	}
	return 0
}

// Before is about how many requests would go before the last of n more, were they all to cost the same.
func (t *Turns[T]) Before(priority int, tenant string, n int) (count int) {
	for p, lv := range t.levels {
		if p > priority {
			count += lv.waiting
		}
	}
	if lv := t.levels[priority]; lv != nil {
		if own := lv.byTenant[tenant]; own != nil {
			n += own.seats.Len()
		}
		for _, l := range lv.byTenant {
			count += min(l.seats.Len(), n)
		}
	}
	return count
}

// Join adds a request.
func (t *Turns[T]) Join(s *Seat[T]) {
	lv := t.levels[s.Priority]
	if lv == nil {
		lv = &level[T]{byTenant: map[string]*line[T]{}}
		t.levels[s.Priority] = lv
	}
	lv.waiting++
	l := lv.byTenant[s.Tenant]
	if l == nil {
		l = &line[T]{level: lv, had: lv.clock}
		l.seats = NewHeap(func(a, b *Seat[T]) bool { return a.Arrival < b.Arrival }, func(s *Seat[T]) *int { return &s.index })
		lv.byTenant[s.Tenant] = l
	}
	s.line = l
	l.seats.Put(s)
	if l.seats.First() == s {
		t.rerank(l)
	}
}

// Quit takes a request out. sent says that it has had its turn.
func (t *Turns[T]) Quit(s *Seat[T], sent bool) {
	l, lv := s.line, s.line.level
	if sent && s == t.lines.First().seats.First() {
		l.had, lv.clock = l.next, max(lv.clock, l.next)
	} else if sent {
		l.had += t.cost(s.Request)
	}
	lv.waiting--
	if lv.waiting == 0 {
		delete(t.levels, s.Priority)
	}
	if l.seats.Len() == 1 {
		t.lines.Remove(l)
		delete(lv.byTenant, s.Tenant)
		return
	}
	l.seats.Remove(s)
	t.rerank(l)
}

func (t *Turns[T]) rerank(l *line[T]) {
	l.next = l.had
	if len(l.level.byTenant) > 1 { // a lone tenant has nobody to be fair to
		l.next += t.cost(l.seats.First().Request)
	}
	t.lines.Put(l)
}
