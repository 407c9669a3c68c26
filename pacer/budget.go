package pacer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// A Budget is a snapshot of one limit as the pacer sees it. It holds no credential.
type Budget struct {
	// Scope is the host and a short hash of whatever identifies the caller.
	Scope string

	// Model is the model that the limit is kept for, if any.
	Model string

	// Tenant is the tenant that a rule is kept for, if any.
	Tenant string

	// Covers says which calls the limit is known to cover, as in [Wait].
	Covers string

	// Limit is the limit as of now: Remaining leaves out the requests in flight,
	// Reset counts from the snapshot, and Partition is a hash. It is zero for a
	// pause or a queue that no limit accounts for.
	Limit

	// InFlight and Waiting count the requests that draw on the limit.
	InFlight, Waiting int

	// PausedUntil is the end of the pause in force, or zero.
	PausedUntil time.Time

	// Source is how the limit is known. Updated is when a reply last bore on
	// it, or zero if none has.
	Source  Source
	Updated time.Time
}

// A Source is how a [Budget]'s limit is known. Its String is "reported", "declared" or "learned".
type Source = gate.Source

// The values of [Source].
const (
	SourceReported = gate.SourceReported // replies state it
	SourceDeclared = gate.SourceDeclared // the caller stated it, as a [Rule] or a cap
	SourceLearned  = gate.SourceLearned  // it was worked out from refusals
)

// Budgets returns a snapshot of the known limits, ordered by scope, source and name.
func (p *Pacer) Budgets() []Budget {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := census{pacer: p, now: p.clock.Now()}
	for _, s := range p.scopes.byID {
		c.count(s)
		for _, l := range s.reach.All() {
			c.addLimit(s, l)
		}
		c.addCaps(s, s.reach.Ban.Until)
	}
	for rule := range p.rules.All() {
		if rule.Used {
			c.addRule(rule, 0)
		}
	}
	return c.sorted()
}

// BudgetsFor returns those of [Pacer.Budgets] that r may draw on. They include r's rules
// even if no request has yet. With a [Ledger], it first waits up to a second for what that holds.
func (p *Pacer) BudgetsFor(r Request) []Budget {
	if r.check() != nil {
		return nil
	}
	p.catchUp(context.Background(), &r)
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.suppose(&r)
	c, paused := census{pacer: p, now: t.terms.Asked}, t.pausedUntil()
	c.count(t.scope)
	for _, step := range t.steps {
		if step.Limit != nil {
			c.addLimit(t.scope, step.Limit)
		}
	}
	for _, rule := range t.rules {
		c.addRule(rule, paused)
	}
	c.addCaps(t.scope, paused)
	return c.sorted()
}

// A census collects a Budget for each gate that has something to show.
type census struct {
	pacer   *Pacer
	now     gate.Time
	users   map[gate.Gate]users
	budgets []Budget
}

type users struct{ inFlight, waiting int }

// count counts a scope's requests at each of their gates.
func (c *census) count(s *scope) {
	if c.users == nil {
		c.users = map[gate.Gate]users{}
	}
	add := func(steps reach.Steps, inFlight, waiting int) {
		for _, step := range steps {
			u := c.users[step.Gate]
			c.users[step.Gate] = users{u.inFlight + inFlight, u.waiting + waiting}
		}
	}
	for _, t := range s.sent {
		add(t.steps, 1, 0)
	}
	for _, l := range s.lanes {
		add(l.steps, 0, l.queue.len())
	}
}

// add adds a gate's Budget to the given labels. If the gate has no limit to show, it does so only if anyway is set.
func (c *census) add(b Budget, g gate.Gate, pausedUntil gate.Time, anyway bool) {
	if pausedUntil > c.now {
		b.PausedUntil = c.pacer.clock.Wall(pausedUntil)
	}
	b.InFlight, b.Waiting = c.users[g].inFlight, c.users[g].waiting
	if s, ok := g.(gate.Describer).Standing(c.now); ok {
		b.Limit, b.Source, b.Updated, anyway = s.Limit, s.Source, c.pacer.clock.Wall(s.Updated), true
	}
	if anyway {
		c.budgets = append(c.budgets, b)
	}
}

func (c *census) addLimit(s *scope, l *reach.Limit) {
	paused := max(l.PausedUntil(), s.reach.Ban.Until)
	// A hidden limit also stands for a pause or a queue that no other accounts for.
	unexplained := l.PausedUntil() > c.now || s.reach.Size() == 1 && (paused > c.now || slices.ContainsFunc(s.lanes, (*lane).undeclared))
	c.add(Budget{Scope: s.label, Model: l.Model, Covers: l.Covers()}, l.Gate(), paused, unexplained)
}

func (c *census) addRule(rule *declared.Count, pausedUntil gate.Time) {
	if s := c.pacer.scopes.byID[rule.Owner.ID]; s != nil && pausedUntil == 0 {
		pausedUntil = s.reach.Ban.Until
	}
	c.add(Budget{Scope: label(rule.Owner), Model: rule.Rule.Model, Tenant: rule.Rule.Tenant}, rule.Gate, pausedUntil, false)
}

func (c *census) addCaps(s *scope, pausedUntil gate.Time) {
	for _, g := range s.caps {
		c.add(Budget{Scope: s.label}, g, pausedUntil, false)
	}
}

func (c *census) sorted() []Budget {
	slices.SortStableFunc(c.budgets, func(a, b Budget) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Window, b.Window), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Covers, b.Covers))
	})
	return c.budgets
}
