package reach

import (
	"math/bits"
	"slices"
)

// A Certainty is how sure it is that a limit covers a kind of call.
type Certainty int

// The values of [Certainty].
const (
	Exempt  Certainty = iota // such calls have been served in spite of the limit
	Guessed                  // nothing shows either way
	Known                    // such calls were seen to spend it, or were refused with it
)

// A Coverage is the evidence of which calls one limit covers. The most specific pattern
// that a call matches decides. Calls that agree are also kept as the pattern that they
// share, so a new item's id is covered like its siblings, and the lists stay short.
type Coverage struct {
	In, Out []Pattern // the ledger stores them under these names
}

// How many calls must agree for their siblings to be taken to be like them. Calls are refused
// or served together by chance far more often than their counts agree by chance.
const agreeingCounts, agreeingRefusals = 2, 3

// maxPatterns bounds each list. The oldest single calls go first.
const maxPatterns = 12

// of returns how sure it is that the limit covers k, and how many features k shares with the nearest call that it does.
func (c *Coverage) of(k *Kind) (_ Certainty, near int) {
	in, out := -1, -1
	for i := range c.In {
		n, matches := c.In[i].shares(k)
		near = max(near, n)
		if matches {
			in = max(in, n)
		}
	}
	for i := 0; i < len(c.Out) && in < features; i++ {
		if n, matches := c.Out[i].shares(k); matches {
			out = max(out, n)
		}
	}
	switch {
	case in >= 0 && in >= out:
		return Known, near
	case out >= near || in >= 0: // k is at least as like the exempt calls as the covered ones
		return Exempt, near
	}
	return Guessed, near
}

// include notes that the limit covers k. It takes so many calls to agree for their siblings to be covered.
func (c *Coverage) include(k *Kind, agree int) {
	c.Out = slices.DeleteFunc(c.Out, func(p Pattern) bool { return p.Wild == 0 && p.Kind == *k })
	shared, ok := generalise(c.In, k, agree)
	// Counts outweigh a sibling that was found exempt, if they differ in one feature only. Refusals never do.
	contested := (agree >= agreeingRefusals || shared.wide()) && slices.ContainsFunc(c.Out, func(p Pattern) bool { return shared.differs(&p.Kind) == 0 })
	if ok && !contested {
		c.Out = slices.DeleteFunc(c.Out, func(p Pattern) bool { return p.equal(&shared) })
		c.In = add(c.In, shared)
	}
	c.In = add(c.In, Pattern{Kind: *k})
}

// exclude notes that the limit does not cover k.
func (c *Coverage) exclude(k *Kind) {
	c.In = slices.DeleteFunc(c.In, func(p Pattern) bool { return (p.Wild == 0 || p.wide()) && p.differs(k) == 0 })
	shared, ok := generalise(c.Out, k, agreeingRefusals)
	if ok && !slices.ContainsFunc(c.In, func(p Pattern) bool { return p.equal(&shared) }) {
		c.Out = add(c.Out, shared)
	}
	c.Out = add(c.Out, Pattern{Kind: *k})
}

// generalise returns the narrowest pattern that k shares with enough of the list. At
// least agree calls, k included, must all differ from one another in the same features.
func generalise(list []Pattern, k *Kind, agree int) (shared Pattern, ok bool) {
	for i := range list {
		p := &list[i]
		mask, siblings := p.differs(k), 2
		for j := range list[:i] {
			if q := &list[j]; q.differs(k) == mask && q.differs(&p.Kind) == mask {
				siblings++
			}
		}
		wild := mask | p.Wild
		if mask != 0 && siblings >= agree && (!ok || bits.OnesCount16(wild) < bits.OnesCount16(shared.Wild)) {
			shared, ok = Pattern{*k, wild}, true
		}
	}
	return shared, ok
}

func add(list []Pattern, p Pattern) []Pattern {
	if slices.ContainsFunc(list, func(q Pattern) bool { return q.equal(&p) }) {
		return list
	}
	if len(list) >= maxPatterns {
		oldest := max(slices.IndexFunc(list, func(q Pattern) bool { return q.Wild == 0 }), 0)
		list = slices.Delete(list, oldest, oldest+1)
	}
	return append(list, p)
}
