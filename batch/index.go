package batch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ratepace/ratepace/internal/outbound"
)

// maxReported is how many bad lines are listed before the check gives up.
const maxReported = 10

// An entry is all that a batch keeps in memory about a line: 32 bytes, however
// long the id or the request.
type entry struct {
	id    idHash
	sum   fingerprint
	line  uint32
	round uint16
	state state
	flags flags
}

type flags uint8

const (
	flagKeyed   flags = 1 << iota // this run would send it with an Idempotency-Key
	flagChanged                   // the results file records a different request
)

type idHash [16]byte

func hashID(id string) idHash {
	sum := sha256.Sum256([]byte(id))
	return idHash(sum[:])
}

// An index is the entries of an input, sorted by id. A map would take more than
// twice the memory.
type index []entry

func byID(a, b entry) int   { return bytes.Compare(a.id[:], b.id[:]) }
func byLine(a, b entry) int { return cmp.Compare(a.line, b.line) }

// find returns nil if no line has the id.
func (x index) find(id string) *entry {
	if i, ok := slices.BinarySearchFunc(x, entry{id: hashID(id)}, byID); ok {
		return &x[i]
	}
	return nil
}

// check reads the whole input and indexes it.
func (b *Batch) check() (index, error) {
	var (
		x       index
		errs    []error
		origin  string
		account []string // the credentials and origin of the first line
	)
	if b.parser.base != nil {
		origin = outbound.Origin(b.parser.base)
	}
	add := func(l line) error {
		r, err := b.parser.parse(l)
		if err != nil {
			return err
		}
		own := outbound.Origin(r.url)
		if a := append(outbound.Secrets(r.header), own); len(x) == 0 {
			account = a
		} else if !slices.Equal(a, account) {
			b.mixed = true
		}
		if len(b.parser.header) > 0 {
			if origin = cmp.Or(origin, own); own != origin {
				return fmt.Errorf("it goes to %s, but the headers given for the whole batch are meant for %s", own, origin)
			}
		}
		e := entry{id: hashID(r.id), sum: r.sum, line: uint32(l.number)}
		if r.keyed {
			e.flags = flagKeyed
		}
		x = append(x, e)
		return nil
	}
	for l, err := range b.input.lines() {
		if err != nil {
			errs = append(errs, err)
		} else if err := add(l); err != nil {
			errs = append(errs, &LineError{l.number, err})
		}
		if len(errs) == maxReported {
			return nil, errors.Join(errs...)
		}
	}
	slices.SortFunc(x, func(a, b entry) int { return cmp.Or(byID(a, b), byLine(a, b)) })

	duplicate := b.blame(x, func(i int) bool { return i > 0 && x[i].id == x[i-1].id }, func(i int, id string) error {
		return fmt.Errorf("duplicate id %.80q: line %d goes by it too", id, x[i-1].line)
	})
	return x, errors.Join(append(errs, duplicate)...)
}

// blame returns an error for the earliest line of x that is bad, or nil.
func (b *Batch) blame(x index, bad func(i int) bool, cause func(i int, id string) error) error {
	first, count := 0, 0
	for i := range x {
		if bad(i) {
			if count++; count == 1 || x[i].line < x[first].line {
				first = i
			}
		}
	}
	if count == 0 {
		return nil
	}
	number, id := int(x[first].line), ""
	for l, err := range b.input.lines() { // the index holds only hashes
		if err == nil && l.number == number {
			if r, err := b.parser.parse(l); err == nil {
				id = r.id
			}
			break
		}
	}
	err := cause(first, id)
	if count > 1 {
		err = fmt.Errorf("%w (the first of %d such lines)", err, count)
	}
	return &LineError{number, err}
}

// resume opens the results file, and works out from it which lines are due.
func (b *Batch) resume(path string, x index) (err error) {
	lost := map[recordID]*record{} // cut off in flight, and not safe to resend
	b.journal, err = openJournal(path, func(rec *record) {
		e := x.find(string(rec.ID))
		if e == nil {
			return
		}
		e.state, e.round = rec.State, max(e.round, rec.Round)
		e.flags &^= flagChanged
		if rec.Request != e.sum && rec.Request != (fingerprint{}) {
			e.flags |= flagChanged
		}
		delete(lost, rec.ID)
		// A key protects a resend only if both requests carry it.
		if rec.State == stateSending && (!rec.Keyed || e.flags&flagKeyed == 0) {
			e.state, lost[rec.ID] = stateUnknown, rec
		}
	})
	if err != nil {
		return fmt.Errorf("batch: %s: %w", path, err)
	}
	if err := b.blame(x, func(i int) bool { return b.altered(x[i]) }, func(_ int, id string) error {
		return fmt.Errorf("id %.80q: %w", id, ErrChanged)
	}); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		rec := lost[id]
		rec.State, rec.Error = stateUnknown, "outcome unknown: the run ended before the answer was recorded"
		if err := b.journal.append(rec); err != nil {
			return err
		}
	}

	b.due = x[:0]
	for _, e := range x {
		if b.isDue(e) {
			b.due = append(b.due, e)
		} else {
			b.summary.count(e.state)
		}
	}
	slices.SortFunc(b.due, byLine)
	b.summary.Total, b.summary.Pending, b.summary.Earlier = len(x), len(b.due), len(x)-len(b.due)
	return nil
}

// altered reports whether a line's recorded outcome belongs to another request.
// A line may change while it has had no effect, and a rejected one may be
// corrected in order to retry it.
func (b *Batch) altered(e entry) bool {
	free := e.state == statePending || e.state == stateFailed && b.cfg.RetryFailed
	return e.flags&flagChanged != 0 && !free
}

// isDue reports whether this run is to send the line.
func (b *Batch) isDue(e entry) bool {
	switch e.state {
	case stateDone:
		return false
	case stateFailed:
		return b.cfg.RetryFailed
	case stateUnknown:
		return b.cfg.RetryUnknown
	default:
		return true
	}
}
