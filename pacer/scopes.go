package pacer

import (
	"container/list"
	"encoding/binary"
	"maps"
	"time"
)

const (
	// maxIdleBytes bounds the memory of the scopes that nobody is using.
	maxIdleBytes = 24 << 20

	// maxIdleTime is how long an unused scope is worth remembering.
	maxIdleTime = time.Hour
)

// A scopeTable holds a Pacer's scopes, and drops those that are idle.
type scopeTable struct {
	byID      map[[32]byte]*scope
	idle      list.List // of *scope, the longest idle first
	idleBytes int

	// pauses holds all that is kept of a scope dropped while it was paused:
	// when the pause ends, measured from epoch.
	pauses  map[uint64]time.Duration
	epoch   time.Time
	sweepAt int
}

func shortID(id [32]byte) uint64 {
	var short uint64
	for i := 0; i < len(id); i += 8 {
		short ^= binary.LittleEndian.Uint64(id[i:])
	}
	return short
}

// get returns r's scope, which the caller is about to use.
func (st *scopeTable) get(p *Pacer, r *Request, now time.Time) *scope {
	if st.byID == nil {
		st.byID, st.pauses, st.epoch = map[[32]byte]*scope{}, map[uint64]time.Duration{}, now
	}
	s := st.byID[r.Scope]
	if s == nil {
		s = newScope(p, r)
		if until, ok := st.pauses[shortID(s.id)]; ok {
			s.pausedUntil = st.epoch.Add(until)
			delete(st.pauses, shortID(s.id))
		}
		st.byID[s.id] = s
	}
	st.wake(s)
	return s
}

func (st *scopeTable) wake(s *scope) {
	if s.idle != nil {
		st.idle.Remove(s.idle)
		st.idleBytes -= s.weighed
		s.idle = nil
	}
}

// rest notes that s has no users, and drops the scopes that it crowds out.
func (st *scopeTable) rest(s *scope, now time.Time) {
	s.idle, s.idleSince = st.idle.PushBack(s), now
	s.weighed = 1500 + 600*len(s.lanes) + 1000*len(s.meters) + 40*len(s.routes.lanes)
	st.idleBytes += s.weighed

	for {
		oldest := st.idle.Front().Value.(*scope)
		crowded := st.idleBytes > maxIdleBytes
		if oldest == s || !crowded && now.Sub(oldest.idleSince) < maxIdleTime {
			return
		}
		until := oldest.blockedUntil()
		if until.After(now) && !crowded {
			oldest.idleSince = now
			st.idle.MoveToBack(oldest.idle)
			continue
		}
		st.wake(oldest)
		delete(st.byID, oldest.id)
		if until.After(now) {
			st.keepPause(oldest.id, until, now)
		}
	}
}

func (st *scopeTable) keepPause(id [32]byte, until, now time.Time) {
	if len(st.pauses) >= st.sweepAt {
		elapsed := now.Sub(st.epoch)
		maps.DeleteFunc(st.pauses, func(_ uint64, until time.Duration) bool { return until <= elapsed })
		st.sweepAt = 2*len(st.pauses) + 1024
	}
	st.pauses[shortID(id)] = until.Sub(st.epoch)
}
