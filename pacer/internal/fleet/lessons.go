package fleet

import (
	"encoding/json"
	"slices"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// lessons is the account by which processes tell one another of the limits that are
// known only from refusals: which calls they cover, their pauses, and what they have taught.
type lessons struct {
	noteID int64
	told   []lessonNote // with the time of each pause's end, not the distance to it
}

var lessonsAccount = accountID("learned")

// addLessons reads the account and then, if the hidden limits have changed, writes it.
// Each has an entry of its own, so that the note which is replaced is not lost unread.
func (x *exchange) addLessons(now gate.Time) {
	m := x.member
	x.Entries = append(x.Entries, ledger.Entry{Account: lessonsAccount})
	if notes := m.hiddenLimits(now); len(notes) > 0 && !slices.EqualFunc(notes, m.lessons.told, lessonNote.equal) {
		m.lessons.told = slices.Clone(notes)
		for i := range notes {
			notes[i].Pause = max(gate.Time(notes[i].Pause).Sub(now), 0)
			x.Keep = max(x.Keep, notes[i].Pause+keepAccounts)
		}
		x.Entries, x.teaches = append(x.Entries, ledger.Entry{Account: lessonsAccount, Note: encode(notes)}), true
	}
}

func (m *Member) hiddenLimits(now gate.Time) (notes []lessonNote) {
	for _, l := range m.Reach.Hidden() {
		if len(l.In) == 0 {
			continue
		}
		if lesson := l.Learned.Lesson(now); lesson.Rate > 0 || lesson.Cap > 0 || l.Pause.Until > now {
			notes = append(notes, lessonNote{Reach: reachOf(l), Pause: l.Pause.Until.Sub(0), Rate: lesson.Rate, Cap: lesson.Cap})
		}
	}
	return notes[max(len(notes)-maxNoted, 0):]
}

// absorbLessons takes on the hidden limits that another process has met.
func (x *exchange) absorbLessons(st ledger.Statement, now gate.Time) {
	m, b := x.member, st.Balances[len(x.accounts)]
	var notes []lessonNote
	news := b.NoteID != m.lessons.noteID
	m.lessons.noteID = b.NoteID
	if x.teaches {
		m.lessons.noteID = st.Balances[len(x.accounts)+1].NoteID
	}
	if !news || json.Unmarshal(b.Note, &notes) != nil {
		return
	}
	at := now.Add(-b.NoteAge)
	for _, n := range notes {
		if n.Reach == nil || len(n.Reach.In) == 0 {
			continue
		}
		l := m.Reach.AdoptLearned(&n.Reach.In[len(n.Reach.In)-1].Kind)
		m.Reach.Cover(l, n.Reach.Coverage, n.Reach.Within)
		l.Model = n.Reach.Model
		if n.Pause > 0 && at.Add(n.Pause).Sub(l.Pause.Until) > 2*now.Sub(x.began) {
			l.Pause.Extend(at.Add(n.Pause))
		}
		l.Learned.Teach(n.lesson(), at.Add(n.Pause))
	}
	if x.teaches {
		m.Report(*x.request, now) // x's note replaced the other's, so the next must list the limits of both
	} else {
		m.lessons.told = m.hiddenLimits(now)
	}
}
