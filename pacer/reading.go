package pacer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A Reading is what one reply says about rate limits. In a Reading and its
// Limits, a zero value always means "not reported".
type Reading struct {
	// Limits are the quotas that the reply describes, in no particular order.
	Limits []Limit

	// Refused reports that the request was turned away for rate or quota, and
	// so had no effect. Overload is a fault, not a refusal.
	Refused bool

	// Global reports that a refusal concerns every route of the credential,
	// not only the budget that the request drew on.
	Global bool

	// PerModel and PerRoute report that a refusal concerns only the request's
	// model, or only its route.
	PerModel, PerRoute bool

	// Retry says whether trying again can help.
	Retry Retry

	// RetryAfter is the wait that the reply asks for. Zero on a refusal means
	// waiting for the reset of an empty limit, or else backing off.
	RetryAfter time.Duration

	// MinBackoff is the shortest backoff that the API's documentation allows
	// after this kind of refusal.
	MinBackoff time.Duration
}

// A Limit is one quota, as one reply describes it. It is a struct with these fields:
//
//	Name, Partition string        tell the limit from others on the same host
//	Unit            string        what it counts; empty means "requests", and "concurrent-requests" caps those in flight
//	Quota           float64       the units allowed in each Window
//	Remaining       float64       those still unspent, if HasRemaining
//	Reset           time.Duration from the reply until the event that Refill names, if HasReset
//	Window          time.Duration the period of the policy
//	Refill          Refill        what Reset means, where the dialect tells
//	Precision       time.Duration how far Reset may be out, either way; zero means a second
//	Cost            float64       the units that this request was charged
//	Narrow          bool          it covers only part of the API, as GitHub's search does
//
// Its method Same reports whether two Limits describe one quota.
type Limit = gate.Limit

// Retry says whether sending a request again can help.
type Retry int

// The values of [Retry].
const (
	RetryUnspecified Retry = iota // the reply does not say
	RetryYes                      // the same request may succeed later
	RetryNo                       // waiting will not help, as with a spent monthly quota
)

// Refill says how spent quota comes back, and so what a [Limit]'s Reset means.
type Refill = gate.Refill

// The values of [Refill].
const (
	RefillUnspecified = gate.RefillUnspecified // inferred from how the count moves
	RefillAtReset     = gate.RefillAtReset     // a fixed window: nothing returns before Reset
	RefillContinuous  = gate.RefillContinuous  // a bucket: refills steadily and is full at Reset
)

// maxLimits is how many limits of one reply are paced by.
const maxLimits = 32

// usable appends to dst the limits that can be paced by, made safe to compute with.
func usable(dst, limits []Limit) []Limit {
	for i := range limits[:min(len(limits), maxLimits)] {
		l := sensible(limits[i])
		policy := l.Quota > 0 && (l.Window > 0 || l.Unit == gate.UnitConcurrent) && !covered(&l, limits)
		if (l.HasRemaining || policy) && !slices.ContainsFunc(dst, l.Same) {
			dst = append(dst, l)
		}
	}
	return dst
}

// sensible returns l without the values that make no sense. Its partition, which a
// server may build from a credential, is replaced by a hash.
func sensible(l Limit) Limit {
	l.Unit, l.Precision = cmp.Or(l.Unit, gate.UnitRequests), min(max(l.Precision, 0), time.Hour)
	if l.Partition != "" {
		sum := sha256.Sum256([]byte(l.Partition))
		l.Partition = hex.EncodeToString(sum[:8])
	}
	if !gate.Valid(l.Quota) {
		l.Quota = 0
	}
	if !gate.Valid(l.Cost) {
		l.Cost = 0
	}
	if !l.HasRemaining || !gate.Valid(l.Remaining) {
		l.Remaining, l.HasRemaining = 0, false
	}
	if !l.HasReset || l.Reset != bounded(l.Reset) {
		l.Reset, l.HasReset = 0, false
	}
	if l.Window != bounded(l.Window) {
		l.Window = 0
	}
	return l
}

func bounded(d time.Duration) time.Duration { return min(max(d, 0), gate.LongestWait) }

// covered reports whether a policy without counters can be left to another
// limit of the reply. Servers that list several policies count the one with
// least left, so a count within this policy's quota stands for both.
func covered(policy *Limit, limits []Limit) bool {
	return !policy.HasRemaining && slices.ContainsFunc(limits, func(l Limit) bool {
		return l.HasRemaining && gate.Valid(l.Remaining) && cmp.Or(l.Unit, gate.UnitRequests) == policy.Unit && l.Remaining <= policy.Quota
	})
}
