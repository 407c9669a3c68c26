// Package order has the containers that a queue is made of. Every operation on
// them takes at most logarithmic time.
package order

import "container/heap"

// A Heap ranks its members, which know their place in it so that any can be removed.
type Heap[T any] struct{ h members[T] }

// NewHeap returns a Heap that keeps each member's place where index points.
// The place is counted from 1, and is 0 for one that is not a member.
func NewHeap[T any](before func(a, b T) bool, index func(T) *int) Heap[T] {
	return Heap[T]{members[T]{before: before, index: index}}
}

// Members returns the members in no order. The caller must not change the slice.
func (h *Heap[T]) Members() []T { return h.h.all }

// Len is how many members there are.
func (h *Heap[T]) Len() int { return len(h.h.all) }

// First returns the member that ranks first, or the zero T.
func (h *Heap[T]) First() (m T) {
	if len(h.h.all) > 0 {
		m = h.h.all[0]
	}
	return m
}

// Put adds m, or if it is a member, moves it to where it now ranks.
func (h *Heap[T]) Put(m T) {
	if place := *h.h.index(m); place > 0 {
		heap.Fix(&h.h, place-1)
	} else {
		heap.Push(&h.h, m)
	}
}

// Remove takes out m, if it is a member.
func (h *Heap[T]) Remove(m T) {
	if place := *h.h.index(m); place > 0 {
		heap.Remove(&h.h, place-1)
	}
}

// members implements [heap.Interface], which is why it deals in any.
type members[T any] struct {
	all    []T
	before func(a, b T) bool
	index  func(T) *int
}

func (s *members[T]) Len() int           { return len(s.all) }
func (s *members[T]) Less(i, j int) bool { return s.before(s.all[i], s.all[j]) }

func (s *members[T]) Swap(i, j int) {
	s.all[i], s.all[j] = s.all[j], s.all[i]
	*s.index(s.all[i]), *s.index(s.all[j]) = i+1, j+1
}

func (s *members[T]) Push(x any) {
	m := x.(T)
	s.all = append(s.all, m)
	*s.index(m) = len(s.all)
}

func (s *members[T]) Pop() any {
	last := len(s.all) - 1
	m := s.all[last]
	clear(s.all[last:])
	s.all, *s.index(m) = s.all[:last], 0
	return m
}
