package fleet

import (
	"encoding/json"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// A contact is the account by which processes tell one another of the limits that replies
// have named for one model. Until it has a note, it counts the fleet's first probes.
type contact struct {
	id     string
	noteID int64
	probes float64   // sent by the fleet
	last   gate.Time // when the last of the others' was sent

	toldAt    gate.Time // when this process last wrote the note
	toldGates int32     // and the GatesVersion of its reach then
}

const (
	maxContacts = 256 // models
	maxNoted    = 32  // limits in one note
)

func (m *Member) contact(model string) *contact {
	c := m.contacts[model]
	if c == nil {
		if m.contacts == nil || len(m.contacts) >= maxContacts {
			m.contacts = map[string]*contact{}
		}
		c = &contact{id: accountID("contact", model)}
		m.contacts[model] = c
	}
	return c
}

// addContact asks what is known of a new kind of call, or passes on what this process knows.
func (x *exchange) addContact(now gate.Time) {
	m, r := x.member, x.request
	c := m.contact(r.Call.Model)
	e := ledger.Entry{Account: c.id, Seen: c.probes}
	switch {
	case r.Unanswered:
		x.probes = x.Draw && !r.hurried && c.noteID == 0 && !r.Demand.RoundTrip.Known()
		if x.probes {
			e.Cost, e.Need, e.Probe = 1, 1, now.Sub(c.last) >= gate.ProbeGap
		}
	case c.toldGates != m.Reach.GatesVersion || now.Sub(c.toldAt) > keepAccounts/2: // it is renewed before it expires
		notes := []note{}
		for _, l := range m.Reach.All() {
			if l.Reported != nil && (l.Model == "" || l.Model == r.Call.Model) {
				notes, x.Keep = append(notes, noteOf(l, now, 0, r.Demand.RoundTrip)), max(x.Keep, l.BlockedUntil(now).Sub(now))
			}
		}
		e.Note, c.toldAt, c.toldGates = encode(notes[max(len(notes)-maxNoted, 0):]), now, m.Reach.GatesVersion
	default:
		return
	}
	x.Entries, x.contacts = append(x.Entries, e), true
}

// absorbContact takes in the last balance of a statement, and reports whether it had a new note.
func (x *exchange) absorbContact(st ledger.Statement, now gate.Time) (learned bool) {
	c, b := x.member.contact(x.request.Call.Model), st.Balances[len(st.Balances)-1]
	if x.probes && !st.Granted {
		c.last = now.Add(b.LastSlot)
	}
	c.probes, learned, c.noteID = b.Taken, b.NoteID != c.noteID, b.NoteID
	var notes []note
	if learned && x.request.Unanswered && json.Unmarshal(b.Note, &notes) == nil {
		for i := range notes {
			x.adopt(&notes[i], now.Add(-b.NoteAge), now)
		}
	}
	return learned
}

// adopt takes on a limit that another process noted at the given time, unless it is known here.
func (x *exchange) adopt(n *note, at, now gate.Time) {
	m, call, stated := x.member.Reach, &x.request.Call, n.Limit
	stated.HasRemaining = n.Counted || stated.Unit == gate.UnitConcurrent && stated.HasRemaining
	if !stated.HasRemaining && (stated.Quota <= 0 || stated.Window <= 0 && stated.Unit != gate.UnitConcurrent) {
		return
	}
	covers := n.Reach
	if covers == nil { // the note does not say, so it is taken to be about calls like this one
		m.PerModel = m.PerModel || reach.CountsTokens(stated)
		covers = &storedReach{Model: m.ModelOf(call), Within: reach.Everything()}
		covers.In = []reach.Pattern{{Kind: call.Kind()}}
		if stated.Narrow {
			return
		}
	}
	l, added := m.AdoptReported(stated, covers.Model, covers.Counter, now)
	if !added {
		return
	}
	m.Cover(l, covers.Coverage, covers.Within)
	l.Reported.Silent, l.Reported.Refused = n.Silent, n.Unannounced
	if meter := l.Reported.Meter(); meter != nil {
		meter.Restore(&reported.Told{State: &n.State, At: at}, x.member.Link.Clock.At(now))
	}
}
