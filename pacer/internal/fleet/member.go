package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

const (
	// keepAccounts is how long an account outlives its window or pause.
	keepAccounts = 10 * time.Minute

	// refreshEvery is how often a process that is held for long asks the ledger for news.
	refreshEvery = 30 * time.Second

	// keepForgotten is how long the word to forget lasts. It outlasts a monthly window.
	keepForgotten = 32 * 24 * time.Hour
)

// A Member is the dealings with the ledger of one scope, or of one origin's shared rules.
// It makes one exchange at a time, so that it can tell its own spending from the others'.
type Member struct {
	Link  *Link
	ID    string // safe to use in a key
	Host  string
	Reach *reach.Map // nil for an origin

	// Wake is called after each exchange, with the gates that it bore on. forgotten says
	// that another process has asked for all to be forgotten.
	Wake func(gates []reach.Step, forgotten bool, now gate.Time)

	// Turn stands for the member in the place of a gate, for the queues that wait for an exchange.
	Turn gate.Pause

	accounts  map[string]*account
	sweepAt   int
	contacts  map[string]*contact // by model
	lessons   lessons
	outages   int   // of Link's, those that the accounts have been told of
	forgotten int64 // the ledger's stamp of when the scope was last forgotten; 0 until heard
	refreshAt gate.Time

	began   gate.Time // of the exchange that is under way, or zero
	waiting []*errand
}

// A Request is what the ledger needs to know of a request.
type Request struct {
	Call   reach.Call
	Steps  []reach.Step
	Rules  []*declared.Count
	Demand gate.Demand

	Unanswered bool // no call of its shape has had a reply in this process

	Patience time.Duration // how far ahead its slot may be
	Admitted bool          // nothing in this process holds it back
	Urgent   bool
	hurried  bool // it can wait no longer for another process's first probe
}

// An errand is an exchange that awaits its turn: a report on a request, or else the word to forget.
type errand struct {
	request *Request
	forget  ledger.Exchange
	done    chan struct{}
}

// Sharing reports whether requests must draw on the ledger. A nil Member never does.
func (m *Member) Sharing(now gate.Time) bool {
	if m == nil {
		return false
	}
	if m.outages != m.Link.outages {
		m.outages = m.Link.outages
		for _, a := range m.accounts {
			a.leave()
		}
	}
	return m.Link.up(now)
}

// Began is when the exchange that is under way began, or zero if there is none.
func (m *Member) Began() gate.Time { return m.began }

// Accounts is how many accounts m keeps. A nil Member keeps none.
func (m *Member) Accounts() int {
	if m == nil {
		return 0
	}
	return len(m.accounts)
}

// Report passes on news about r's gates that should not wait for the next draw, and takes
// in the ledger's. The channel is closed once the ledger has heard it, or has failed.
func (m *Member) Report(r Request, now gate.Time) <-chan struct{} {
	// A report is made up only when its turn comes, so one will do for all who pass the same gates.
	for _, e := range m.waiting {
		if e.request != nil && slices.EqualFunc(e.request.Steps, r.Steps, func(a, b reach.Step) bool { return a.Gate == b.Gate }) {
			return e.done
		}
	}
	return m.inTurn(&errand{request: &r}, now)
}

// Refresh is Report for a request that is held for long, since another process may have
// found that the hold is over. It does nothing if it has reported lately.
func (m *Member) Refresh(r func() Request, now gate.Time) {
	if now >= m.refreshAt {
		m.refreshAt = now.Add(refreshEvery)
		m.Report(r(), now)
	}
}

// Forget has the ledger drop the member's accounts. The channel is as for [Member.Report].
func (m *Member) Forget(now gate.Time) <-chan struct{} {
	x := ledger.Exchange{Scope: m.ID, Host: m.Host, Entries: []ledger.Entry{{Account: scopeAccount}}, Forget: true, Keep: keepForgotten}
	for id := range m.accounts {
		if id != scopeAccount {
			x.Entries = append(x.Entries, ledger.Entry{Account: id})
		}
	}
	m.clear()
	return m.inTurn(&errand{forget: x}, now)
}

// clear drops all that m knows, and the errands that would teach it that again.
func (m *Member) clear() {
	for _, e := range m.waiting {
		close(e.done)
	}
	m.accounts, m.contacts, m.lessons, m.waiting = nil, nil, lessons{}, nil
}

func (m *Member) inTurn(e *errand, now gate.Time) <-chan struct{} {
	e.done = make(chan struct{})
	m.waiting = append(m.waiting, e)
	m.beginNext(now)
	return e.done
}

// beginNext begins the first errand, once no exchange is under way. If the ledger is down, all are done.
func (m *Member) beginNext(now gate.Time) {
	for len(m.waiting) > 0 && m.began == 0 {
		e := m.waiting[0]
		m.waiting = m.waiting[1:]
		switch {
		case !m.Sharing(now):
			close(e.done)
		case e.request == nil:
			m.send(&exchange{Exchange: e.forget, request: new(Request), began: now}, e.done, func(ledger.Statement, gate.Time) {})
		default:
			x := m.prepare(e.request, false, now)
			m.send(x, e.done, func(st ledger.Statement, now gate.Time) { x.absorb(st, false, now) })
		}
	}
}

// send sends x, passes any statement to apply, and then closes done unless that is nil.
func (m *Member) send(x *exchange, done chan struct{}, apply func(ledger.Statement, gate.Time)) {
	m.began = x.began
	m.Link.send(x.Exchange, func(st ledger.Statement, now gate.Time) {
		forgotten := false
		if len(st.Balances) == len(x.Entries) {
			forgotten = m.forgotten != 0 && st.Forgotten > m.forgotten && !x.Forget
			m.forgotten = max(st.Forgotten, m.forgotten, 1)
			if forgotten {
				m.clear()
			} else if m.accounts != nil { // else all was forgotten here meanwhile
				apply(st, now)
			}
		}
		m.began = 0
		m.beginNext(now)
		m.Wake(x.request.Steps, forgotten, now)
		if done != nil {
			close(done)
		}
	})
}

// account returns the account with an id, which is about to be used for a gate or, if that is nil, for a pause alone.
func (m *Member) account(id string, g gate.Gate, now gate.Time) *account {
	if m.accounts == nil {
		m.accounts = map[string]*account{}
	}
	a := m.accounts[id]
	if a == nil || a.gate != g {
		if len(m.accounts) >= m.sweepAt {
			maps.DeleteFunc(m.accounts, func(_ string, a *account) bool { return a.expires < now })
			m.sweepAt = 2*len(m.accounts) + 64
		}
		a = &account{id: id, gate: g, pool: poolOf(g)}
		m.accounts[id] = a
	}
	a.expires = now.Add(keepAccounts)
	if a.pool != nil {
		a.expires = a.expires.Add(a.pool.Period())
	}
	return a
}
