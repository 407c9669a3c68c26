package reported

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A history is the requests that a limit has lately counted. A request counts for one window
// at most, or for two if the window slides. So under a limit of 10 a second, the eleventh request
// fits a second after the first arrived. Going by that loses no time to a rounded reset.
type history struct {
	gate.Log          // by when each had reached the server
	explains bool     // the latest count lacked no more than these requests took
	setbacks setbacks // refusals of requests that were sent on its word
}

// logParts is how finely a Meter's logs divide a window.
const logParts = 64

// lifetime is the longest that a request counts for.
func (w *window) lifetime() time.Duration {
	if w.outlook.slides {
		return 2 * w.Period()
	}
	return w.Period()
}

// observeAge enters o's request, and works out how long the oldest request in its count has counted.
func (m *Meter) observeAge(o *observation) {
	h := &m.history
	if !o.refused {
		h.Add(gate.Entry{Amount: max(o.Cost, o.cost), At: o.now.Add(-m.replyTime.Least())}, m.Period(), logParts)
	}
	toExplain := o.lacks - o.shortfall - m.inFlight
	if m.others.weight() > 1 {
		toExplain /= 2 // word of the others' latest requests may be yet to come
	}
	o.age = o.sent.Sub(h.TimeOfLast(toExplain))
	// Until some quota has come back, every kind of limiter looks the same.
	h.explains = o.age <= m.lifetime() && o.spentSoFar > m.quota
	if o.refused && !o.covered && o.sent < m.reset.resume && o.age >= m.lifetime() {
		h.setbacks.add(o.now) // it was sent before the reset, on the history's word
	}
}

// trustsHistory reports whether m's history says when a request will fit.
func (m *Meter) trustsHistory() bool {
	h := &m.history
	return (m.periodIsExact() || m.outlook.slides) && h.explains && !m.share.shared() && !h.setbacks.resting(m.heard.Time)
}

// fitsBy returns when the history has room for c, or [gate.Never] if it cannot tell.
func (m *Meter) fitsBy(c *gate.Charge, d *gate.Demand) gate.Time {
	room := m.quota - m.need(c, d) - m.inFlight
	if room < 0 || !m.trustsHistory() {
		return gate.Never
	}
	at := m.history.TimeOfLast(room + 2*gate.Epsilon).Add(m.lifetime())
	if m.unanswered() > 0 {
		at = max(at, m.lastSend.Add(m.timeFor(c.Amount))) // should the history be wrong, few are refused
	}
	return max(at, m.reset.lastEarly.Add(-precision(&m.stated))) // never before the reset could have come
}
