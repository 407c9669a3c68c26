// Package dialect reads the many ways in which HTTP APIs describe rate limits.
//
// A reply is read in four steps. The IETF fields are parsed as structured
// fields. Other header names are split into words, which sort the headers into
// families that each describe one limit. Descriptions of the same limit are
// merged. Last, the status and, if need be, the body tell a refusal from an
// ordinary error.
//
// An API needs no mention here unless its headers mean more than they say; then
// it has a row in the table of exceptions.
package dialect

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ratepace/ratepace/pacer"
)

// These bounds keep the work per reply small, whatever a server sends.
const (
	maxNameBytes  = 96      // a header's name
	maxValueBytes = 512     // a header's value, all lines together
	maxListBytes  = 8 << 10 // the same for RateLimit and RateLimit-Policy
	maxFields     = 128     // headers that may bear on limits
	maxMembers    = 8       // comma-separated values of one header
	maxLimits     = 16      // limits in a Reading
	maxLabelBytes = 128     // a limit's name, unit or partition
	maxBodyBytes  = 8 << 10 // the start of an error's body
	maxCount      = 1e15    // past any structured-field integer
	maxWait       = 400 * day
)

// Read reports what resp, received at now, says about rate limits. It may
// replace resp.Body with one that yields the same bytes.
func Read(resp *http.Response, now time.Time) pacer.Reading {
	if resp == nil {
		return pacer.Reading{}
	}
	var room [12]field // spares most replies an allocation
	r := reply{resp: resp, now: now, fields: collect(room[:0], resp.Header)}

	var reading pacer.Reading
	cached := r.cached()
	if !cached {
		reading.Limits = r.limits()
	}
	r.judge(&reading, cached)
	return reading
}

// A reply is a response together with those headers that may bear on limits.
type reply struct {
	resp   *http.Response
	now    time.Time
	fields []field
}

// A field is one header.
type field struct {
	name  string // in lower case
	key   string // as in the http.Header
	lines []string
}

// Headers that are read by their whole name.
const (
	stateField  = "ratelimit"
	policyField = "ratelimit-policy"
)

// wholeNames lists the headers that matter though [hasStem] may not say so, and
// the commonest of those that it does, which then need no lower-case copy.
var wholeNames = func() (byLength [maxNameBytes + 1][]string) {
	for _, name := range slices.Concat(cacheMarkers, []string{
		"age", "date", "content-encoding", "x-complexity", stateField, policyField,
		"ratelimit-limit", "ratelimit-remaining", "ratelimit-reset",
		"x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset",
	}) {
		byLength[len(name)] = append(byLength[len(name)], name)
	}
	return byLength
}()

// collect appends the headers that may bear on limits to fields, in an order
// that does not depend on the map's. Short names come first, so that the usual
// ones survive a flood of others.
func collect(fields []field, header http.Header) []field {
	for key, lines := range header {
		if name, ok := relevant(key); ok && fits(name, lines) {
			fields = append(fields, field{name, key, lines})
		}
	}
	slices.SortFunc(fields, func(a, b field) int {
		if len(a.name) != len(b.name) {
			return len(a.name) - len(b.name)
		}
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.key, b.key))
	})
	return fields[:min(len(fields), maxFields)]
}

// relevant returns key in lower case if the header may bear on limits.
func relevant(key string) (name string, ok bool) {
	if len(key) > maxNameBytes {
		return "", false
	}
	for _, name := range wholeNames[len(key)] {
		if strings.EqualFold(key, name) {
			return name, true
		}
	}
	if !hasStem(key) {
		return "", false
	}
	return strings.ToLower(key), true
}

// hasStem reports whether key contains the start of a word that headers about
// limits use. Every header of every reply passes here, so it looks only once at
// most bytes.
func hasStem(key string) bool {
	const size = 4
	for i := 0; i+size <= len(key); i++ {
		const lower = 'a' - 'A'
		switch string([]byte{key[i] | lower, key[i+1] | lower, key[i+2] | lower, key[i+3] | lower}) {
		case "limi", "quot", "thro", "rema", "rese", "used", "retr":
			return true
		}
	}
	return false
}

// fits reports whether a header has a value, and one small enough to read.
func fits(name string, lines []string) bool {
	room := maxValueBytes
	if name == stateField || name == policyField {
		room = maxListBytes
	}
	for i, line := range lines {
		if room -= len(line) + min(i, 1); room < 0 {
			return false
		}
	}
	return len(lines) > 0
}

// lines returns the lines of the header with the given lower-case name.
func (r *reply) lines(name string) []string {
	for _, f := range r.fields {
		if f.name == name {
			return f.lines
		}
	}
	return nil
}

// value returns the first line of the header with the given lower-case name.
func (r *reply) value(name string) string {
	if lines := r.lines(name); lines != nil {
		return strings.TrimSpace(lines[0])
	}
	return ""
}

// cacheMarkers are the headers in which caches report a hit.
var cacheMarkers = []string{"x-from-cache", "x-cache", "x-cache-status", "cf-cache-status", "cache-status"}

// cached reports whether a cache answered, so that the counts are old news.
// Age: 0 does not show it, as caches also send that with a fresh reply.
func (r *reply) cached() bool {
	for _, f := range r.fields {
		if f.name == "age" {
			first, _, _ := strings.Cut(f.lines[0], ",")
			if age, ok := number(first); ok && age > 0 {
				return true
			}
		} else if slices.Contains(cacheMarkers, f.name) && slices.ContainsFunc(f.lines, saysHit) {
			return true
		}
	}
	return false
}

// saysHit reports whether a cache marker's value means a hit, as in "1",
// "MISS, HIT", "TCP_HIT" and "ExampleCache; hit".
func saysHit(value string) bool {
	if value == "1" || strings.EqualFold(value, "true") {
		return true
	}
	for word := range strings.FieldsFuncSeq(value, func(c rune) bool { return strings.ContainsRune(" ,;_", c) }) {
		if strings.EqualFold(word, "hit") || strings.EqualFold(word, "stale") {
			return true
		}
	}
	return false
}
