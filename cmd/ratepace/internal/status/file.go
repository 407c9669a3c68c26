package status

import (
	"cmp"
	"slices"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/internal/statefile/accounts"
	"github.com/ratepace/ratepace/pacer"
)

// scopeDigits is how much of a scope's hash a report shows.
const scopeDigits = 8

// OfFile reports the accounts of the state file at path. If model is not empty,
// it leaves out those of other models.
func OfFile(path string, listings []accounts.Listing, model string) Report {
	r := Report{File: path, Budgets: []Budget{}}
	for _, l := range listings {
		if model != "" && l.Model != "" && l.Model != model {
			continue
		}
		b := Budget{
			API: l.Host, Scope: l.Scope[:min(len(l.Scope), scopeDigits)],
			Name: l.Name, Model: l.Model, Unit: cmp.Or(l.Unit, "requests"), Tenant: l.Tenant,
			Quota: l.Quota, Window: seconds(l.Window), Paused: seconds(l.Pause), Source: l.Source,
		}
		if l.Source != "" {
			b.Age = new(seconds(l.Age))
		}
		if l.Source != "" && l.Source != pacer.SourceLearned.String() { // a learned limit is a pace, with no count
			b.Remaining = &l.Left
			if l.Reset > 0 {
				b.Reset = new(seconds(l.Reset))
			}
		}
		if l.Source != "" || l.Pause > 0 && !slices.ContainsFunc(listings, func(other accounts.Listing) bool { return outlasts(other, l) }) {
			r.Budgets = append(r.Budgets, b)
		}
	}
	return r
}

// outlasts reports whether a is a longer pause than b of the same calls, as far as their labels tell.
func outlasts(a, b accounts.Listing) bool {
	return a.Scope == b.Scope && a.Pause > b.Pause && (a.Label == b.Label || a.Label == ledger.Label{})
}
