package accounts

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/internal/statefile"
)

// A storedLabel is a [ledger.Label] under the names that the file's format gives its fields.
type storedLabel struct {
	Name   string        `json:"name,omitempty"`
	Unit   string        `json:"unit,omitempty"`
	Model  string        `json:"model,omitempty"`
	Tenant string        `json:"tenant,omitempty"`
	Source string        `json:"source,omitempty"`
	Quota  float64       `json:"quota,omitempty"`
	Window time.Duration `json:"window_ns,omitempty"`
	Reset  time.Duration `json:"reset_ns,omitempty"` // from the time in the column labelled
}

// maxCached bounds the accounts that a process keeps a copy of.
const maxCached = 4096

// A key names an account's row.
type key struct{ scope, account string }

// A forgetting is a row of the table forgotten.
type forgetting struct {
	stamp   int64
	expires instant
}

// rows reads and writes the tables. Reading is a third of an exchange's cost, so
// it keeps copies of the rows, absent ones too, until another process writes.
type rows struct {
	tx          *statefile.Tx
	accounts    map[key]account
	forgettings map[string]forgetting // by scope
}

// begin must be called first in each transaction.
func (r *rows) begin(tx *statefile.Tx) {
	if r.tx = tx; !tx.Undisturbed() || len(r.accounts) > maxCached {
		r.accounts, r.forgettings = map[key]account{}, map[string]forgetting{}
	}
}

func (r *rows) now() instant { return instant(r.tx.Now().UnixMicro()) }

// account returns the zero account if there is none, or it has expired.
func (r *rows) account(k key) (account, error) {
	a, cached := r.accounts[k]
	if !cached {
		var err error
		if a, err = r.readAccount(k); err != nil {
			return account{}, err
		}
		r.accounts[k] = a
	}
	if a.expires <= r.now() {
		return account{}, nil
	}
	return a, nil
}

func (r *rows) readAccount(k key) (a account, err error) {
	err = r.tx.Query(
		statefile.Into(&a.taken, &a.ceiling, &a.revision, &a.raised, &a.draws, &a.lastSlot, &a.pausedUntil, &a.note, &a.noted, &a.noteID, &a.expires),
		`SELECT taken, ceiling, revision, raised, draws, last_slot, paused_until, note, noted, note_id, expires
		FROM accounts WHERE scope = ? AND account = ?`, k.scope, k.account)
	return a, err
}

// forgotten returns the stamp of when scope was last forgotten, or zero.
func (r *rows) forgotten(scope string) (int64, error) {
	f, cached := r.forgettings[scope]
	if !cached {
		var read forgetting
		if err := r.tx.Query(statefile.Into(&read.stamp, &read.expires), `SELECT stamp, expires FROM forgotten WHERE scope = ?`, scope); err != nil {
			return 0, err
		}
		f, r.forgettings[scope] = read, read
	}
	if f.expires <= r.now() {
		return 0, nil
	}
	return f.stamp, nil
}

// save stores a, the account of entry e, if there is anything new to store. A label
// alone opens no account.
func (r *rows) save(x *ledger.Exchange, e *ledger.Entry, a account) error {
	var label sql.NullString
	if e.Label != (ledger.Label{}) && a.expires != 0 {
		text, err := json.Marshal(storedLabel(e.Label))
		if err != nil {
			return err
		}
		label = sql.NullString{String: string(text), Valid: true}
	}
	if !a.changed && !label.Valid {
		return nil
	}
	a.changed, a.note = false, bytes.Clone(a.note)
	r.accounts[key{x.Scope, e.Account}] = a
	return r.tx.Exec(`INSERT INTO accounts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET
			taken = excluded.taken, ceiling = excluded.ceiling, revision = excluded.revision, raised = excluded.raised,
			draws = excluded.draws, last_slot = excluded.last_slot, paused_until = excluded.paused_until,
			note = excluded.note, noted = excluded.noted, note_id = excluded.note_id, expires = excluded.expires,
			host = iif(excluded.host = '', host, excluded.host),
			label = coalesce(excluded.label, label),
			labelled = iif(excluded.label IS NULL, labelled, excluded.labelled)`,
		x.Scope, e.Account, a.taken, a.ceiling, a.revision, a.raised, a.draws, a.lastSlot, a.pausedUntil, a.note, a.noted, a.noteID, a.expires,
		x.Host, label, r.now())
}

// forget drops a scope's accounts, and leaves word of that for as long as
// keep, for the processes that hold them in memory.
func (r *rows) forget(scope string, keep time.Duration) error {
	clear(r.accounts)
	clear(r.forgettings)
	if err := r.tx.Exec(`DELETE FROM accounts WHERE scope = ?`, scope); err != nil {
		return err
	}
	return r.tx.Exec(`INSERT INTO forgotten VALUES (?, ?, ?)
		ON CONFLICT DO UPDATE SET stamp = max(stamp + 1, excluded.stamp), expires = max(expires, excluded.expires)`,
		scope, r.now(), r.now().add(keep))
}

func (r *rows) deleteExpired() error {
	if err := r.tx.Exec(`DELETE FROM accounts WHERE expires <= ?`, r.now()); err != nil {
		return err
	}
	return r.tx.Exec(`DELETE FROM forgotten WHERE expires <= ?`, r.now())
}
