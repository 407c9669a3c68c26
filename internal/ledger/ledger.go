// Package ledger holds the messages between a pacer and the store that it
// shares with other processes. They are internal so that they can change.
//
// The store knows no pacing rule. For each account it keeps the total that has
// been taken and a ceiling for that total, and takes from several accounts in
// one atomic step. Pacers work out the ceilings, and pass on what else they
// know in notes that the store does not read.
//
// Every time is a distance from the moment of the exchange, so the clocks of
// the processes need not agree.
package ledger

import "time"

// An Exchange updates some accounts of one scope, and may draw on them. It reads every
// account before it writes any, so an entry that changes nothing shows what a later one replaces.
type Exchange struct {
	Scope   string // safe to use in a key
	Host    string // labels the scope for people
	Entries []Entry

	// Draw asks for every entry's Cost, or none. The slot may lie up to
	// Patience ahead.
	Draw     bool
	Patience time.Duration

	// Forget drops the accounts of the entries, and every other of the scope when
	// it is next used. The first entry of any exchange keeps the record of that.
	Forget bool

	// Keep is how long the accounts are needed for, at least.
	Keep time.Duration
}

// An Entry is the part of an [Exchange] that concerns one account.
type Entry struct {
	Account string // safe to use in a key
	Label   Label

	// Ceiling raises the account's, unless Revision is out of date. A new
	// account starts with Left instead.
	Ceiling, Left float64
	Revision      int64

	// AtMost, if HasAtMost, lowers the ceiling so that no more is left, which
	// makes a new revision. It is ignored if it was learned AtMostAge ago and
	// the ceiling has been raised since.
	HasAtMost bool
	AtMost    float64
	AtMostAge time.Duration

	// Pause denies every draw for that long.
	Pause time.Duration

	// Note, if not empty, replaces an older one.
	Note    []byte
	NoteAge time.Duration

	// A draw takes Cost. It requires that Need is left, or will be at Rate
	// units a second, or else that Probe is set and neither the total nor the
	// note has changed from Seen and SeenNote. Its slot comes
	// Gap after the last one, as far as patience allows.
	Cost, Need, Rate float64
	Probe            bool
	Seen             float64
	SeenNote         int64
	Gap              time.Duration
}

// A Label describes an account to people, for a store that can list what it
// holds. It has no credential. The zero Label leaves the stored one as it is.
type Label struct {
	Name, Unit, Model, Tenant string
	Source                    string // "reported", "declared" or "learned"
	Quota                     float64
	Window                    time.Duration
	Reset                     time.Duration // until the quota is whole again; zero if unknown
}

// A Statement is the result of an [Exchange].
type Statement struct {
	Granted  bool
	Delay    time.Duration // until the slot
	Balances []Balance     // one for each entry

	// Forgotten stamps the last exchange that asked to Forget, or is zero.
	Forgotten int64
}

// A Balance is the state of an account after an exchange.
type Balance struct {
	Taken, Ceiling float64
	Revision       int64
	Cut            float64       // how far this exchange's AtMost lowered the ceiling
	Draws          int64         // draws attempted, granted or not
	LastSlot       time.Duration // of the draws before this one; negative if past
	Pause          time.Duration
	Note           []byte
	NoteAge        time.Duration
	NoteID         int64
}
