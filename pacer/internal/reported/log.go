package reported

import (
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A log is amounts that were spent, oldest first, each with a time by which it had reached the server.
type log []entry

type entry struct {
	amount float64
	at     gate.Time
}

// logSlices bounds a log's memory. Amounts within that part of a window share an entry, which has the
// latest of their times. A log has entries enough for two windows, and then its oldest two become one.
const logSlices = 64

func (l *log) add(amount float64, at gate.Time, window time.Duration) {
	slice := gate.Time(window/logSlices + 1)
	if last := len(*l) - 1; last >= 0 && at/slice <= (*l)[last].at/slice {
		(*l)[last] = entry{(*l)[last].amount + amount, max((*l)[last].at, at)}
		return
	}
	if len(*l) == 2*logSlices {
		(*l)[1].amount += (*l)[0].amount
		*l = slices.Delete(*l, 0, 1)
	}
	*l = append(*l, entry{amount, at})
}

// dropBefore drops the entries that are older than t, and reports whether there were any.
func (l *log) dropBefore(t gate.Time) bool {
	n := 0
	for n < len(*l) && (*l)[n].at < t {
		n++
	}
	*l = slices.Delete(*l, 0, n)
	return n > 0
}

// since returns what was spent at t or later.
func (l log) since(t gate.Time) (sum float64) {
	for i := len(l) - 1; i >= 0 && l[i].at >= t; i-- {
		sum += l[i].amount
	}
	return sum
}

// oldestOf returns the time of the oldest among the latest entries that add up to amount, or zero if the log holds less.
func (l log) oldestOf(amount float64) gate.Time {
	for _, e := range slices.Backward(l) {
		if amount -= e.amount; amount < gate.Epsilon {
			return e.at
		}
	}
	return 0
}
