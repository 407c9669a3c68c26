package server

import (
	"net/http"
	"strconv"
	"strings"
)

// The fields' names are in net/http's canonical case, so that they can index a
// Header directly and a handler's Get and Del still find them.
const (
	fieldPolicy    = "Ratelimit-Policy"
	fieldRateLimit = "Ratelimit"
	fieldLimit     = "Ratelimit-Limit"
	fieldRemaining = "Ratelimit-Remaining"
	fieldReset     = "Ratelimit-Reset"

	fieldExpose   = "Access-Control-Expose-Headers"
	exposedFields = "RateLimit, RateLimit-Policy, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset, Retry-After"
)

var fieldNames = [...]string{fieldPolicy, fieldRateLimit, fieldLimit, fieldRemaining, fieldReset}

// setFields sets RateLimit-Policy and, if the request was counted, the other
// four fields. Those that repeat a number point into the text of the first two.
func (t *tally) setFields(h http.Header, spelling Spelling) {
	var quota, remaining, reset span
	tightest := t.tightest()

	b := t.scratch[:0]
	for i := range t.standings {
		s := &t.standings[i]
		var q span
		b, q = appendParam(appendName(b, i, s), 'q', s.quota)
		b = append(b, s.afterQuota...)
		if s == tightest {
			quota = q
		}
	}
	if !t.counted {
		h[fieldPolicy] = []string{string(b)}
		return
	}

	policies := len(b)
	for i := range t.standings {
		s := &t.standings[i]
		var left, until span
		b = appendName(b, i, s)
		if spelling != Draft12 {
			b, left = appendParam(b, 'r', s.remaining)
			b, until = appendParam(b, 't', seconds(s.reset))
		}
		if spelling != Draft11 {
			b, left = appendParam(b, 'a', s.remaining)
			b, until = appendParam(b, 'w', seconds(s.reset))
		}
		// Only -12 defines c, but earlier readers skip it, and without it a
		// client cannot tell how many requests the remaining units will buy.
		if s.cost != 1 && !t.exceeded {
			b, _ = appendParam(b, 'c', s.cost)
		}
		if s == tightest {
			remaining, reset = left, until
		}
	}
	t.scratch = b

	text := t.slab.text(b)
	h[fieldPolicy] = t.slab.value(text[:policies])
	h[fieldRateLimit] = t.slab.value(text[policies:])
	h[fieldLimit] = t.slab.value(text[quota.start:quota.end])
	h[fieldRemaining] = t.slab.value(text[remaining.start:remaining.end])
	h[fieldReset] = t.slab.value(text[reset.start:reset.end])
}

// A span is the place of a number in the fields' text.
type span struct{ start, end int }

// appendName begins the list member at index i.
func appendName(b []byte, i int, s *standing) []byte {
	if i > 0 {
		b = append(b, ", "...)
	}
	return append(b, s.quoted...)
}

func appendParam(b []byte, key byte, n int64) ([]byte, span) {
	b = append(b, ';', key, '=')
	start := len(b)
	b = strconv.AppendUint(b, uint64(n), 10)
	return b, span{start, len(b)}
}

// A slab cuts header values from larger blocks, so that one allocation serves
// many responses. It never reuses what it has handed out.
type slab struct {
	chars  strings.Builder
	values []string
}

func (s *slab) text(b []byte) string {
	if s.chars.Cap()-s.chars.Len() < len(b) {
		s.chars.Reset()
		s.chars.Grow(max(len(b), 1024))
	}
	s.chars.Write(b)
	return s.chars.String()[s.chars.Len()-len(b):]
}

func (s *slab) value(text string) []string {
	if len(s.values) == 0 {
		s.values = make([]string, 32)
	}
	// The capacity of 1 keeps a handler's Add from overwriting a neighbour.
	value := s.values[:1:1]
	value[0], s.values = text, s.values[1:]
	return value
}
