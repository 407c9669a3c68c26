package pacer

import (
	"fmt"
	"slices"
	"strings"
)

// A Strategy says how a budget is spent over its window. Every strategy stops
// before the budget is overdrawn.
type Strategy int

const (
	// Balanced runs at full speed while more than half the quota remains, then
	// spreads what is left evenly until the reset. It does not spread a
	// backlog that fits in what remains.
	Balanced Strategy = iota

	// Even always spreads.
	Even

	// Eager runs at full speed until nothing is left, then waits.
	Eager
)

var strategyNames = []string{Balanced: "balanced", Even: "even", Eager: "eager"}

// String returns "balanced", "even" or "eager".
func (s Strategy) String() string {
	if s < 0 || int(s) >= len(strategyNames) {
		return fmt.Sprintf("Strategy(%d)", int(s))
	}
	return strategyNames[s]
}

// MarshalText returns the strategy's name.
func (s Strategy) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText sets the strategy from its name, in any case.
func (s *Strategy) UnmarshalText(text []byte) error {
	i := slices.Index(strategyNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("pacer: unknown strategy %q: want balanced, even or eager", text)
	}
	*s = Strategy(i)
	return nil
}
