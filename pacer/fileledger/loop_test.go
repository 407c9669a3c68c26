package fileledger_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/pacer"
)

// These tests are of a shell loop, whose processes each make one call.

// get makes one call that gets the given limits in its reply, and reports whether it was sent without a long wait.
func (p *process) get(t *testing.T, r pacer.Request, limits ...pacer.Limit) bool {
	r.Method, r.MaxWait = "GET", 10*time.Second
	ticket, err := p.Admit(t.Context(), r)
	if err != nil {
		return false
	}
	time.Sleep(100 * time.Millisecond)
	ticket.Done(pacer.OutcomeServed, pacer.Reading{Limits: limits})
	ticket.Release()
	return true
}

// daily returns a function that gives the counts of a window which ends a day from now.
func daily() func(name string, quota, remaining int) pacer.Limit {
	end := time.Now().Add(day)
	return func(name string, quota, remaining int) pacer.Limit {
		return pacer.Limit{Name: name, Quota: float64(quota), Remaining: float64(remaining), HasRemaining: true, Reset: time.Until(end), HasReset: true}
	}
}

func TestALoopKnowsWhatOneProcessWould(t *testing.T) {
	onOneFile(t, "a plan is raised", func(t *testing.T, start func() *process) {
		count := daily()
		for i := range 30 {
			quota := 10
			if i >= 5 {
				quota = 1000
			}
			require.True(t, start().get(t, pacer.Request{}, count("", quota, quota-i-1)), "call %d", i)
		}
	})
	onOneFile(t, "most calls cost nothing", func(t *testing.T, start func() *process) {
		count := daily()
		for i := range 40 {
			require.True(t, start().get(t, pacer.Request{}, count("", 10, 9-i/5)), "call %d", i)
		}
	})
	onOneFile(t, "a policy is replaced", func(t *testing.T, start func() *process) {
		for i := range 40 {
			policy := pacer.Limit{Name: "free", Quota: 10, Window: time.Hour}
			if i >= 3 {
				policy.Name, policy.Quota = "pro", 1000
			}
			require.True(t, start().get(t, pacer.Request{}, policy), "call %d", i)
		}
	})
	onOneFile(t, "only a refusal names the limit", func(t *testing.T, start func() *process) {
		p := start()
		ticket, err := p.Admit(t.Context(), pacer.Request{Method: "GET"})
		require.NoError(t, err)
		spent := pacer.Limit{Quota: 3, Window: time.Minute, HasRemaining: true, Reset: time.Second, HasReset: true}
		ticket.Done(pacer.OutcomeServed, pacer.Reading{Refused: true, Limits: []pacer.Limit{spent}})
		require.True(t, p.get(t, pacer.Request{}))
		time.Sleep(2 * time.Minute)
		sent := 0
		for range 10 {
			if start().get(t, pacer.Request{}) {
				sent++
			}
		}
		assert.Equal(t, 3, sent)
	})
	onOneFile(t, "a spent limit is checked again while another route is in use", func(t *testing.T, start func() *process) {
		count, deploy, items := daily(), pacer.Request{Path: "/deploy"}, pacer.Request{Path: "/items"}
		for left := 2; left >= 0; left-- {
			require.True(t, start().get(t, deploy, count("deploy", 3, left)))
		}
		checked := false
		for i := 0; i < 12 && !checked; i++ {
			time.Sleep(10 * time.Minute)
			p := start()
			checked = p.get(t, deploy, count("deploy", 1000, 996))
			require.True(t, p.get(t, items, count("items", 1000, 999-2*i)))
			require.True(t, p.get(t, items, count("items", 1000, 998-2*i)))
		}
		assert.True(t, checked)
	})
	onOneFile(t, "calls cost far less than their estimates", func(t *testing.T, start func() *process) {
		count, r := daily(), pacer.Request{Estimates: map[string]float64{"tokens": 4000}}
		for i := range 20 {
			l := count("", 10_000, 10_000-100*(i+1))
			l.Unit = "tokens"
			require.True(t, start().get(t, r, l), "call %d", i)
		}
		left, _ := start().Estimate(r, 3)
		assert.Less(t, left, time.Minute, "three more fit, though their estimates would not")
	})
}
