package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/internal/statefile/accounts"
)

func TestAStateFileAsText(t *testing.T) {
	daily := ledger.Label{Source: "declared", Quota: 5, Window: 24 * time.Hour, Reset: time.Hour}
	listings := []accounts.Listing{
		{Host: "a.test", Scope: "1111111111", Label: daily, Left: 2, Age: time.Minute},
		{Host: "a.test", Scope: "2222222222", Pause: time.Minute},
		{Host: "a.test", Scope: "2222222222", Pause: time.Hour},
		{Host: "b.test", Scope: "3333333333", Label: ledger.Label{Model: "big"}, Pause: time.Second},
		{Host: "b.test", Scope: "3333333333", Label: ledger.Label{Model: "a pause that is over"}},
		{Host: "c.test", Label: ledger.Label{Source: "learned", Quota: 2, Window: time.Second, Reset: time.Second}},
	}
	assert.Equal(t, `a.test [11111111]: 2 left of 5 requests per 24h, resets in 1h (declared, 1m old)
a.test [22222222]: paused for 1h
b.test big: paused for 1s
c.test: 2 requests per 1s (learned, 0s old)
`, OfFile("state.db", listings, "").String())
	assert.Len(t, OfFile("state.db", listings, "small").Budgets, 3)
	assert.Equal(t, "No limit or pause is known in state.db.\n", OfFile("state.db", nil, "").String())
}
