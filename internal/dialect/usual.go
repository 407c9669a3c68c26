package dialect

import (
	"strconv"
	"strings"
	"time"

	"github.com/ratepace/ratepace/pacer"
)

// usualPair reads the one spelling that most IETF replies have,
//
//	RateLimit: "name";r=50;t=30
//	RateLimit-Policy: "name";q=100;w=60
//
// and reports false for any other. It gives what httpsfv would, without the
// allocations that make up a fifth of a Transport's time.
func usualPair(state, policy []string) (claim, bool) {
	if len(state) != 1 || len(policy) != 1 {
		return claim{}, false
	}
	name, remaining, reset, ok := usualItem(state[0], `";r=`, ";t=")
	policyName, quota, seconds, policyOK := usualItem(policy[0], `";q=`, ";w=")
	if !ok || !policyOK || name != policyName {
		return claim{}, false
	}
	window, _ := span(seconds, time.Second)
	c := claim{named: true, Limit: pacer.Limit{
		Name: label(strings.ToLower(name)), Unit: requests, Quota: quota, Window: window, Remaining: remaining, HasRemaining: true,
	}}
	c.setReset(delayOf(reset))
	return c, true
}

// usualItem reads a quoted name, without escapes, and two whole numbers that
// follow the given separators.
func usualItem(line, first, second string) (name string, a, b float64, ok bool) {
	line, quoted := strings.CutPrefix(line, `"`)
	name, numbers, _ := strings.Cut(line, first)
	aText, bText, _ := strings.Cut(numbers, second)
	a, aOK := usualNumber(aText)
	b, bOK := usualNumber(bText)
	plain := !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' })
	return name, a, b, quoted && plain && aOK && bOK
}

func usualNumber(s string) (float64, bool) {
	const maxDigits = 15
	n, err := strconv.ParseUint(s, 10, 64)
	return float64(n), err == nil && len(s) <= maxDigits
}
