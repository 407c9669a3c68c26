package pacer

import (
	"container/list"
	"encoding/binary"
	"maps"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const (
	// maxIdleBytes bounds the memory of the scopes that nobody is using.
	maxIdleBytes = 24 << 20

	// maxIdleTime is how long an unused scope is worth remembering, unless it is paused or spent.
	maxIdleTime = time.Hour
)

// scopes holds a Pacer's scopes, and drops those that are idle. The zero scopes is empty.
type scopes struct {
	byID      map[[32]byte]*scope
	byAge     list.List // of *scope; of those that are idle, the longest idle first
	idleBytes int

	// pauses holds all that is kept of a scope that was crowded out while it was paused or spent.
	pauses  map[uint64]gate.Time
	sweepAt int
}

func shortID(id [32]byte) (short uint64) {
	for i := 0; i < len(id); i += 8 {
		short ^= binary.LittleEndian.Uint64(id[i:])
	}
	return short
}

func (t *scopes) add(s *scope) {
	if t.byID == nil {
		t.byID, t.pauses = map[[32]byte]*scope{}, map[uint64]gate.Time{}
	}
	delete(t.pauses, shortID(s.id))
	t.byID[s.id] = s
}

// wake keeps s from being dropped until it next rests.
func (t *scopes) wake(s *scope) {
	t.idleBytes -= s.idleBytes
	s.idleSince, s.idleBytes = 0, 0
}

// rest notes that s has no users. It drops the scopes that this crowds out, and those long idle.
func (t *scopes) rest(s *scope, now gate.Time) {
	t.wake(s)
	s.idleSince, s.idleBytes = now, s.bytes()
	t.idleBytes += s.idleBytes
	if s.place == nil {
		s.place = t.byAge.PushBack(s)
	}
	t.byAge.MoveToBack(s.place)

	for {
		oldest := t.byAge.Front().Value.(*scope)
		if oldest.idleSince == 0 { // one in use stays listed until here, which saves an allocation for each request
			t.byAge.Remove(oldest.place)
			oldest.place = nil
			continue
		}
		crowded := t.idleBytes > maxIdleBytes
		if oldest == s || !crowded && now.Sub(oldest.idleSince) < maxIdleTime {
			return
		}
		until := oldest.blockedUntil(now)
		if !crowded && until > now {
			oldest.idleSince = now
			t.byAge.MoveToBack(oldest.place)
			continue
		}
		t.wake(oldest)
		t.byAge.Remove(oldest.place)
		delete(t.byID, oldest.id)
		if until > now {
			t.keepPause(oldest.id, until, now)
		}
	}
}

func (t *scopes) keepPause(id [32]byte, until, now gate.Time) {
	if len(t.pauses) >= t.sweepAt {
		maps.DeleteFunc(t.pauses, func(_ uint64, until gate.Time) bool { return until <= now })
		t.sweepAt = 2*len(t.pauses) + 1024
	}
	t.pauses[shortID(id)] = until
}
