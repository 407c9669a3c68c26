package gate

import (
	"cmp"
	"slices"
	"time"
)

// A Log is amounts that were spent, in the order of a time that each has. To bound its memory
// it may move an amount to a later time, but never to an earlier one. The zero Log is empty.
type Log struct {
	entries []Entry
	total   float64
	dropped Time // the entries before this have gone
}

// An Entry is an amount in a [Log].
type Entry struct {
	Amount float64
	At     Time
}

// Entries returns the entries, oldest first. The caller must not change them.
func (l *Log) Entries() []Entry { return l.entries }

// Total is the sum of the entries.
func (l *Log) Total() float64 { return l.total }

// search returns the index of the first entry at t or later.
func (l *Log) search(t Time) int {
	i, _ := slices.BinarySearchFunc(l.entries, t, func(e Entry, t Time) int { return cmp.Compare(e.At, t) })
	return i
}

// Add enters e. Once the log has an entry for each of so many parts of the window, amounts in the
// same part share an entry. It has entries enough for three windows, and then its oldest two become one.
func (l *Log) Add(e Entry, window time.Duration, parts int) {
	l.total += e.Amount
	part := Time(window/time.Duration(parts) + 1)
	start := e.At - e.At%part
	if i := l.search(start+part) - 1; len(l.entries) >= parts && i >= 0 && l.entries[i].At >= start {
		l.entries[i] = Entry{l.entries[i].Amount + e.Amount, max(l.entries[i].At, e.At)}
		return
	}
	l.entries = slices.Insert(l.entries, l.search(e.At+1), e)
	if len(l.entries) > 3*parts {
		l.entries[1].Amount += l.entries[0].Amount
		l.entries = slices.Delete(l.entries, 0, 1)
	}
}

// Remove takes e back, and reports whether it had not been dropped yet.
func (l *Log) Remove(e Entry) bool {
	if e.At < l.dropped {
		return false
	}
	for i := l.search(e.At); i < len(l.entries) && e.Amount > 0; {
		part := min(e.Amount, l.entries[i].Amount)
		l.entries[i].Amount, l.total, e.Amount = l.entries[i].Amount-part, l.total-part, e.Amount-part
		if l.entries[i].Amount == 0 {
			l.entries = slices.Delete(l.entries, i, i+1)
		}
	}
	return true
}

// DropBefore drops the entries that are older than t, and reports whether there were any.
func (l *Log) DropBefore(t Time) (dropped bool) {
	for ; len(l.entries) > 0 && l.entries[0].At < t; dropped = true {
		l.total, l.dropped = l.total-l.entries[0].Amount, l.entries[0].At+1
		l.entries = l.entries[1:]
	}
	if len(l.entries) == 0 {
		l.total = 0 // rounding must not pile up
	}
	return dropped
}

// Since returns the sum of the entries at t or later.
func (l *Log) Since(t Time) (sum float64) {
	for _, e := range l.entries[l.search(t):] {
		sum += e.Amount
	}
	return sum
}

// TimeOfFirst returns the time by which the first entries add up to amount, or else that of the last entry. It is zero for no amount.
func (l *Log) TimeOfFirst(amount float64) (at Time) {
	for i := 0; i < len(l.entries) && amount > Epsilon; i++ {
		at, amount = l.entries[i].At, amount-l.entries[i].Amount
	}
	return at
}

// TimeOfLast returns the time since which the last entries add up to amount, or zero if the log holds less.
func (l *Log) TimeOfLast(amount float64) Time {
	for _, e := range slices.Backward(l.entries) {
		if amount -= e.Amount; amount < Epsilon {
			return e.At
		}
	}
	return 0
}
