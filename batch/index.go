package batch

import (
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

// An index holds all that a batch keeps in memory about its lines: 32 bytes
// each, however long the id or the request.
type index map[idHash]entry

type idHash [16]byte

func hashID(id string) idHash {
	sum := sha256.Sum256([]byte(id))
	return idHash(sum[:])
}

type entry struct {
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

// check reads the whole input and indexes it.
func (b *Batch) check() error {
	var (
		errs    []error
		origin  string
		secrets []string
	)
	if b.parser.base != nil {
		origin = outbound.Origin(b.parser.base)
	}
	add := func(l line) error {
		r, err := b.parser.parse(l)
		if err != nil {
			return err
		}
		if len(b.index) == 0 {
			secrets = outbound.Secrets(r.header)
		}
		b.mixedCredentials = b.mixedCredentials || !slices.Equal(secrets, outbound.Secrets(r.header))

		if len(b.parser.header) > 0 {
			own := outbound.Origin(r.url)
			if origin = cmp.Or(origin, own); own != origin {
				return fmt.Errorf("it goes to %s, but the headers given for the whole batch are meant for %s", own, origin)
			}
		}
		id := hashID(r.id)
		if first, ok := b.index[id]; ok {
			return fmt.Errorf("duplicate id %.80q: line %d goes by it too", r.id, first.line)
		}
		e := entry{sum: r.sum, line: uint32(l.number)}
		if r.keyed {
			e.flags = flagKeyed
		}
		b.index[id] = e
		return nil
	}
	for l, err := range b.input.lines() {
		if err != nil {
			errs = append(errs, err)
		} else if err := add(l); err != nil {
			errs = append(errs, &LineError{l.number, err})
		}
		if len(errs) == maxReported {
			break
		}
	}
	return errors.Join(errs...)
}

// resume opens the results file and applies it to the index.
func (b *Batch) resume(path string) error {
	lost := map[string]*record{} // cut off in flight, and not safe to resend
	var err error
	b.journal, err = openJournal(path, func(rec *record) {
		id := hashID(rec.ID)
		e, ok := b.index[id]
		if !ok {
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
		b.index[id] = e
	})
	if err != nil {
		return fmt.Errorf("batch: %s: %w", path, err)
	}
	if err := b.checkUnchanged(); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		rec := lost[id]
		rec.State, rec.Error = stateUnknown, "outcome unknown: the run ended before the answer was recorded"
		if err := b.journal.append(rec); err != nil {
			return err
		}
	}
	for _, e := range b.index {
		if b.due(e) {
			b.summary.Pending++
		} else {
			b.summary.count(e.state)
			b.summary.Earlier++
		}
	}
	b.summary.Total = len(b.index)
	return nil
}

// checkUnchanged reports the first line whose recorded outcome belongs to a
// different request. A line may change while it has had no effect, and a
// rejected one may be corrected in order to retry it.
func (b *Batch) checkUnchanged() error {
	first, count := 0, 0
	for _, e := range b.index {
		free := e.state == statePending || e.state == stateFailed && b.cfg.RetryFailed
		if e.flags&flagChanged != 0 && !free {
			if count++; first == 0 || int(e.line) < first {
				first = int(e.line)
			}
		}
	}
	if count == 0 {
		return nil
	}
	cause := ErrChanged
	if count > 1 {
		cause = fmt.Errorf("%w (one of %d such lines)", cause, count)
	}
	// The index holds no ids, so this one is fetched from the input.
	for l, err := range b.input.lines() {
		if err == nil && l.number == first {
			if r, err := b.parser.parse(l); err == nil {
				cause = fmt.Errorf("id %.80q: %w", r.id, cause)
			}
			break
		}
	}
	return &LineError{first, cause}
}

// due reports whether this run is to send the line.
func (b *Batch) due(e entry) bool {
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
