package server

import (
	"net/http"
	"strconv"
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
// four fields. All the values share one string and one slice, which makes two
// allocations in place of ten.
func (t *tally) setFields(h http.Header, spelling Spelling) {
	text := t.appendPolicies(make([]byte, 0, 512))
	if !t.counted {
		h[fieldPolicy] = []string{string(text)}
		return
	}

	var ends [len(fieldNames)]int
	ends[0] = len(text)
	text = t.appendLimits(text, spelling)
	ends[1] = len(text)
	s := t.tightest()
	for i, n := range [...]int64{s.quota, s.remaining, seconds(s.reset)} {
		text = strconv.AppendInt(text, n, 10)
		ends[2+i] = len(text)
	}

	all, values, start := string(text), make([]string, len(fieldNames)), 0
	for i, end := range ends {
		values[i], start = all[start:end], end
		// The capacity of 1 keeps a handler's Add from overwriting a neighbour.
		h[fieldNames[i]] = values[i : i+1 : i+1]
	}
}

func (t *tally) appendPolicies(b []byte) []byte {
	for i := range t.standings {
		s := &t.standings[i]
		if i > 0 {
			b = append(b, ", "...)
		}
		b = append(b, s.quoted...)
		b = appendParam(b, 'q', s.quota)
		b = append(b, s.afterQuota...)
	}
	return b
}

func (t *tally) appendLimits(b []byte, spelling Spelling) []byte {
	for i := range t.standings {
		s := &t.standings[i]
		if i > 0 {
			b = append(b, ", "...)
		}
		b = append(b, s.quoted...)
		if spelling != Draft12 {
			b = appendParam(b, 'r', s.remaining)
			b = appendParam(b, 't', seconds(s.reset))
		}
		if spelling != Draft11 {
			b = appendParam(b, 'a', s.remaining)
			b = appendParam(b, 'w', seconds(s.reset))
		}
		// Only -12 defines c, but earlier readers skip it, and without it a
		// client cannot tell how many requests the remaining units will buy.
		if s.cost != 1 && !t.exceeded {
			b = appendParam(b, 'c', s.cost)
		}
	}
	return b
}

func appendParam(b []byte, key byte, n int64) []byte {
	return strconv.AppendInt(append(b, ';', key, '='), n, 10)
}
