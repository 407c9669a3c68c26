package fleet

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// releasedNote is what commit 094745d writes for known, when the fleet has taken
// 500 and the slowest round trip is 20 ms. Processes of that release may share a ledger with this one.
const releasedNote = `{"Limit":{"Name":"search","Unit":"tokens","Partition":"org","Quota":100,"Remaining":40.5,` +
	`"Reset":30000000000,"Window":60000000000,"HasRemaining":true,"HasReset":true,"Refill":2,"Precision":1000000,"Cost":2,"Narrow":true},` +
	`"Quota":120,"Counted":true,"Early":29000000000,"Late":31000000000,"Resume":32000000000,"Longest":59000000000,` +
	`"RoundTrip":20000000,"Kind":3,"Rate":1.5,"TakenBefore":440,"ResumeTaken":497}`

const written = gate.Time(time.Hour)

var known = reported.State{
	Limit: gate.Limit{
		Name: "search", Unit: "tokens", Partition: "org", Quota: 100, Remaining: 40.5, Reset: 30 * time.Second, Window: time.Minute,
		HasRemaining: true, HasReset: true, Refill: gate.RefillContinuous, Precision: time.Millisecond, Cost: 2, Narrow: true,
	},
	Quota: 120, Longest: 59 * time.Second, Early: 29 * time.Second, Late: 31 * time.Second, Resume: 32 * time.Second,
	Kind: reported.ModelBucket, Rate: 1.5, TakenBefore: 440, ResumeTaken: 497,
}

// knownLimit returns a Map with known as its one reported limit, for the model "gpt".
func knownLimit() (*reach.Map, *reach.Limit) {
	m := reach.NewMap()
	l, _ := m.AdoptReported(known.Limit, "gpt", 0, written)
	l.Reported.Meter().Restore(&reported.Told{State: &known, At: written, Taken: 500}, gate.Moment{Tick: 1, Time: written})
	return &m, l
}

func TestNotesAreThoseOfTheRelease(t *testing.T) {
	var n note
	require.NoError(t, json.Unmarshal([]byte(releasedNote), &n))
	assert.Equal(t, known, n.State)

	_, l := knownLimit()
	var roundTrip gate.Latency
	roundTrip.Observe(20 * time.Millisecond)
	n = noteOf(l, written, 500, &roundTrip)
	n.Reach, n.Answered, n.ResumeTaken = nil, 0, 497 // the first two are not in that release, and the last is kept only while others are spending
	assert.JSONEq(t, releasedNote, string(encode(n)))
}

func TestANoteSaysThatACountIsStuck(t *testing.T) {
	var n note
	require.NoError(t, json.Unmarshal([]byte(`{"Stuck":true}`), &n))
	assert.True(t, n.Stuck)
}

func TestAccountNamesAreThoseOfTheRelease(t *testing.T) {
	limits, l := knownLimit()
	m := Member{Link: new(Link), Reach: limits}
	r := Request{
		Call: reach.Call{Model: "gpt"}, Steps: []reach.Step{{Gate: l.Gate(), Limit: l}},
		Demand: gate.Demand{RoundTrip: new(gate.Latency)}, Unanswered: true,
	}
	var accounts []string
	for _, e := range m.prepare(&r, false, written).Entries {
		accounts = append(accounts, e.Account)
	}
	assert.Subset(t, accounts, []string{"scope", "lane:b49d455dc141282b7eea3321", "limit:e76bf83adf49879a87e886a4", "contact:472181339765efa2cf280cc3"})
}
