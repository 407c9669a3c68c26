package declared

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A Rule is a limit that the caller knows of. Rules that are equal are the same limit.
type Rule struct {
	// Name labels the rule, and tells apart rules that are otherwise equal.
	Name string

	// Quota is the most that is spent in any Window. A Rule whose Unit is
	// "concurrent-requests" has no Window, and is not shared through a Ledger.
	Quota  float64
	Window time.Duration

	// Unit is what the rule counts. Empty means "requests".
	Unit string

	// Model and Tenant are those that the rule is kept for. Empty means all together.
	Model, Tenant string

	// Shared keeps one count for all the scopes of the request's Origin.
	Shared bool
}

// Check returns an error if r cannot be kept.
func Check(r Rule) error {
	capped := r.Unit == gate.UnitConcurrent
	if !gate.Valid(r.Quota) || r.Quota == 0 || capped != (r.Window == 0) || r.Window < 0 || r.Window > gate.LongestWait {
		return fmt.Errorf("pacer: rule %+v: it needs a Quota above 0 and, unless its Unit is %q, a Window of up to 400 days", r, gate.UnitConcurrent)
	}
	return nil
}

// An Owner is whose count of a rule it is: a scope's, or an origin's if the rule is Shared.
type Owner struct {
	ID   [32]byte
	Host string
}

// A Count is one owner's count of one rule.
type Count struct {
	Owner Owner
	Rule  Rule
	Gate  gate.Gate // a *Quota or a *gate.Cap
	Used  bool      // some request has asked to draw on it
	Users int       // requests that are waiting or in flight
}

func newCount(o Owner, r Rule) *Count {
	l := gate.Limit{Name: r.Name, Unit: r.Unit, Quota: r.Quota, Window: r.Window}
	if r.Unit == gate.UnitConcurrent {
		return &Count{Owner: o, Rule: r, Gate: gate.NewCap(l, gate.SourceDeclared)}
	}
	return &Count{Owner: o, Rule: r, Gate: NewQuota(l, gate.SourceDeclared)}
}

// Forget gives back what has been spent, but not the places of requests in flight under a cap.
func (c *Count) Forget() {
	if q, ok := c.Gate.(*Quota); ok {
		q.spent, q.faults, q.forgettings = gate.Log{}, gate.Log{}, q.forgettings+1
	}
}

// idle reports whether a new Count would do as well as c.
func (c *Count) idle(now gate.Time) bool {
	q, ok := c.Gate.(*Quota)
	return c.Users == 0 && (!ok || q.Left(now) >= c.Rule.Quota)
}

// A Book holds every owner's counts. No reply could teach a count again, so one is
// dropped only when all its spending has expired. The zero Book is empty.
type Book struct {
	counts  map[key]*Count
	sweepAt int
}

type key struct {
	owner [32]byte
	rule  Rule
}

// Use returns an owner's count of a rule, and adds one to its Users.
func (b *Book) Use(o Owner, r Rule, now gate.Time) *Count {
	r.Unit = cmp.Or(r.Unit, gate.UnitRequests)
	if c := b.counts[key{o.ID, r}]; c != nil {
		c.Users++
		return c
	}
	c := newCount(o, r)
	c.Users++
	if b.counts == nil {
		b.counts = map[key]*Count{}
	}
	b.counts[key{o.ID, c.Rule}] = c
	if len(b.counts) >= b.sweepAt {
		const leastSweep = 256
		maps.DeleteFunc(b.counts, func(_ key, c *Count) bool { return c.idle(now) })
		b.sweepAt = 2*len(b.counts) + leastSweep
	}
	return c
}

// All yields every count.
func (b *Book) All() iter.Seq[*Count] { return maps.Values(b.counts) }
