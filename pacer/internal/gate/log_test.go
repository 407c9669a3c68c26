package gate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogSums(t *testing.T) {
	var l Log
	for _, e := range []Entry{{2, 30}, {1, 10}, {4, 20}} {
		l.Add(e, time.Hour, 8)
	}
	assert.Equal(t, []Entry{{1, 10}, {4, 20}, {2, 30}}, l.Entries())
	assert.Equal(t, 6.0, l.Since(20))
	assert.Equal(t, []Time{0, 10, 20, 30}, []Time{l.TimeOfFirst(0), l.TimeOfFirst(1), l.TimeOfFirst(1.5), l.TimeOfFirst(8)})
	assert.Equal(t, []Time{30, 20, 0}, []Time{l.TimeOfLast(2), l.TimeOfLast(2.5), l.TimeOfLast(8)})

	assert.False(t, l.DropBefore(10))
	assert.True(t, l.DropBefore(11))
	assert.False(t, l.Remove(Entry{1, 10}), "it has been dropped, and must not be taken from another")
	assert.True(t, l.Remove(Entry{4, 20}))
	assert.Equal(t, []Entry{{2, 30}}, l.Entries())
	assert.Equal(t, 2.0, l.Total())
}

// Whatever is added and taken back, the log stays small and never shows less since any time than a full list would.
func TestLogNeverMovesAnAmountEarlier(t *testing.T) {
	const window, parts = 1000, 8
	random := rand.New(rand.NewPCG(0, 0))
	var l Log
	var all []Entry
	for now := range Time(5 * window) {
		e := Entry{float64(1 + random.IntN(9)), now + Time(random.IntN(window/2))}
		l.Add(e, window, parts)
		all = append(all, e)
		if i := random.IntN(3 * len(all)); i < len(all) {
			l.Remove(all[i])
			all = slices.Delete(all, i, i+1)
		}

		from := Time(random.IntN(6 * window))
		var since, total float64
		for _, e := range all {
			total += e.Amount
			if e.At >= from {
				since += e.Amount
			}
		}
		require.GreaterOrEqual(t, l.Since(from), since)
		require.Equal(t, total, l.Total())
		require.LessOrEqual(t, len(l.Entries()), 3*parts)
	}
}
