package reach

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

func TestAHoldIsKnownOrTested(t *testing.T) {
	for name, a := range map[string]api{"a spent count": counters(1, under("/search")), "a pause": pausing(under("/search"))} {
		t.Run(name, func(t *testing.T) {
			c := newClient(a)
			c.call(get("/search"))
			refusals := c.refusals
			assert.Equal(t, unsent, c.call(get("/search")), "the hold is known")
			assert.Equal(t, servedLater, c.call(get("/users")), "the hold is a guess, and is tested")
			assert.Equal(t, servedAtOnce, c.call(get("/users")), "the lesson is kept")
			assert.Equal(t, servedAtOnce, c.call(get("/teams")), "the limit has proved narrow")
			assert.Equal(t, unsent, c.call(get("/search")))
			assert.Equal(t, refusals, c.refusals)
		})
	}
}

func TestALimitOverEverythingCostsFewTests(t *testing.T) {
	for name, a := range map[string]api{"a spent count": counters(1, allCalls), "a pause": pausing(allCalls)} {
		t.Run(name, func(t *testing.T) {
			c := newClient(a)
			c.call(get("/first"))
			c.refusals = 0
			for i := range 100 {
				c.call(Call{Method: fmt.Sprint("M", i%3), Path: strings.Repeat(fmt.Sprint("/", i), 1+i%7)})
				c.now = c.now.Add(30 * time.Second)
			}
			assert.Positive(t, c.refusals)
			assert.LessOrEqual(t, c.refusals, 2)
		})
	}
}

func TestATestThatIsServedAroundTheResetFreesNothing(t *testing.T) {
	c := newClient(func(_ Call, a *Answer) {
		a.Limits = []gate.Limit{{
			Name: "p", Unit: gate.UnitRequests, Quota: 1, HasRemaining: true, Reset: time.Minute, HasReset: true, Precision: 10 * time.Second,
		}}
	})
	c.call(get("/users"))
	c.now = start.Add(time.Minute) // the window may be over, though its hold is not
	assert.Equal(t, servedLater, c.call(get("/orders")))
	assert.NotEqual(t, servedAtOnce, c.call(get("/orders")))
}

func TestALimitThatOneReplyNamesSparesTheCallsThatWereNotToldOfIt(t *testing.T) {
	all, deploys := 100.0, 3.0
	c := newClient(func(call Call, a *Answer) {
		all--
		counted := gate.Limit{Name: "all", Unit: gate.UnitRequests, Quota: 100, Remaining: all, HasRemaining: true, Reset: time.Hour, HasReset: true}
		a.Limits = []gate.Limit{counted}
		if call.Path == "/deploy" {
			deploys--
			counted.Name, counted.Quota, counted.Remaining = "deploy", 3, deploys
			a.Limits = append(a.Limits, counted)
		}
	})
	c.call(get("/search"))
	assert.Equal(t, 3, c.repeat(4, get("/deploy")))
	assert.Equal(t, servedAtOnce, c.call(get("/search")))
}

func TestABanIsNeverTested(t *testing.T) {
	c := newClient(func(_ Call, a *Answer) { a.Refused, a.Global, a.RetryAfter = true, true, time.Hour })
	c.call(get("/search"))
	assert.Equal(t, unsent, c.call(get("/users")))
}

func TestANewItemIsCoveredLikeItsSiblings(t *testing.T) {
	c := newClient(counters(5, under("/orders/")))
	for i := range 5 {
		require.Equal(t, servedAtOnce, c.call(get(fmt.Sprint("/orders/", i))))
	}
	assert.Equal(t, unsent, c.call(get("/orders/99")))
	assert.Equal(t, servedLater, c.call(get("/users/99")))
	assert.Equal(t, []string{"GET /orders/*"}, c.covers())
}

func TestRoutesThatShareACountDoNotSpeakForOthersOnceOneIsFree(t *testing.T) {
	for name, paths := range map[string][]string{
		"the free one comes first": {"/files/1", "/users/2", "/orders/3"},
		"the free one comes last":  {"/users/2", "/orders/3", "/files/1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(counters(10, func(c Call) string {
				if strings.HasPrefix(c.Path, "/files/") {
					return ""
				}
				return "the rest"
			}))
			for _, path := range paths {
				c.call(get(path))
			}
			require.Equal(t, 8, c.repeat(9, get("/users/2")))
			assert.Equal(t, servedLater, c.call(get("/files/4")))
		})
	}
}

func TestRefusedItemsOfOneAccountDoNotEndTheTestsOfOthers(t *testing.T) {
	c := newClient(pausing(under("/accounts/0/")))
	for _, path := range []string{"0/orders/1", "1/orders/2", "2/orders/3", "0/orders/4", "0/orders/5"} {
		c.call(get("/accounts/" + path))
	}
	assert.Equal(t, 1, c.repeat(1, get("/accounts/3/orders/6")))
	assert.Equal(t, unsent, c.call(get("/accounts/0/orders/7")))
}

func TestAccountsWhoseCountsAgreedByChanceDoNotSpeakForNewOnes(t *testing.T) {
	c := newClient(counters(20, func(c Call) string { return strings.Split(c.Path, "/")[2] }))
	for _, path := range []string{"1/orders/10", "2/orders/20", "1/orders/11", "1/orders/12", "1/orders/13", "1/orders/14", "3/orders/30"} {
		c.call(get("/accounts/" + path))
	}
	for i := range 15 {
		c.call(get(fmt.Sprint("/accounts/1/orders/", 100+i)))
	}
	assert.NotEqual(t, unsent, c.call(get("/accounts/4/orders/54")))
}

func TestAFewRefusedItemsDoNotSpeakForSiblingsThatAreServed(t *testing.T) {
	c := newClient(pausing(under("/orders/busy")))
	for i := range 5 {
		require.Equal(t, refused, c.call(get(fmt.Sprint("/orders/busy", i))))
		assert.NotEqual(t, unsent, c.call(get(fmt.Sprint("/orders/", i))), "after %d refusals", i+1)
		c.now = c.now.Add(time.Minute)
	}
}

func TestCountersUnderOneNameAreToldApart(t *testing.T) {
	for name, callOf := range map[string]func(string) Call{
		"by account": func(id string) Call { return get("/accounts/" + id + "/orders") },
		"by method":  func(id string) Call { return Call{Method: id, Path: "/orders"} },
		"by model":   func(id string) Call { return Call{Method: "POST", Path: "/chat", Model: id} },
		"by tool":    func(id string) Call { return Call{Method: "POST", Path: "/mcp", Operation: "tools/call " + id} },
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(counters(10, func(c Call) string { return fmt.Sprint(c) }))
			for _, id := range []string{"red", "green", "blue", "grey"} {
				assert.Equal(t, 10, c.repeat(15, callOf(id)), id)
			}
			assert.Zero(t, c.refusals)
			assert.Len(t, c.covers(), 4)
		})
	}
}

func TestCountersThatFallInStepAreToldApart(t *testing.T) {
	const quota, accounts = 20, 3
	c, served := newClient(counters(quota, func(c Call) string { return c.Path })), 0
	for i := range 2 * quota * accounts {
		served += c.repeat(1, get(fmt.Sprint("/accounts/", i%accounts, "/orders")))
	}
	assert.Equal(t, quota*accounts, served)
	assert.Zero(t, c.refusals)
}

func TestKindsThatSpendOneCounterShareOneLimit(t *testing.T) {
	c, served := newClient(counters(20, allCalls)), 0
	for range 20 {
		served += c.repeat(1, get("/users")) + c.repeat(1, Call{Method: "POST", Path: "/orders/7/refund"})
	}
	assert.Equal(t, 20, served)
	assert.Zero(t, c.refusals)
	assert.Len(t, c.covers(), 1)
}

func TestCoversShowsNoSecret(t *testing.T) {
	for path, want := range map[string]string{
		"/v1/accounts/7/line_items":                    "GET /v1/accounts/7/line_items",
		"/bot123456:AAH-example/sendMessage":           "GET /…/sendMessage",
		"/services/T0001/B0002/ExampleExampleExample":  "GET /services/…/…/…",
		"/v2/0123456789abcdef0123456789abcdef":         "GET /v2/…",
		"/hooks/123e4567-e89b-12d3-a456-426614174000":  "GET /hooks/…",
		"/key/qwertyuiopasdfghjklzxcvbnmqwerty/status": "GET /key/…/status",
		"/key/qwertyuiopasdfghjklzxcvb/status":         "GET /key/…/status",
		"/cards/4242424242424242":                      "GET /cards/…",
		"/users/ann@example.com":                       "GET /users/…",
		"/a/b/c/d/e/f/g/h/i/EXAMPLE-KEY":               "GET /a/b/c/d/e/f/g/h/…",
	} {
		c := newClient(counters(10, allCalls))
		c.call(get(path))
		assert.Equal(t, []string{want}, c.covers())
	}
}

func TestEndlessIDsTakeBoundedMemory(t *testing.T) {
	t.Run("on one counter", func(t *testing.T) {
		c := newClient(counters(1e6, allCalls))
		for i := range 3000 {
			c.call(get(fmt.Sprint("/accounts/", i/3, "/orders/", i)))
		}
		assert.Len(t, c.covers(), 1)
		for _, l := range c.All() {
			assert.LessOrEqual(t, max(len(l.In), len(l.Out)), maxPatterns)
		}
	})
	t.Run("with a counter each", func(t *testing.T) {
		c := newClient(counters(10, func(c Call) string { return c.Path }))
		c.repeat(10, get("/search"))
		const accounts = 4 * keptLimits
		for i := range accounts {
			require.Equal(t, 3, c.repeat(3, get(fmt.Sprint("/accounts/", i, "/orders"))))
		}
		assert.LessOrEqual(t, c.Size(), accounts/2)
		assert.Equal(t, unsent, c.call(get("/search")), "a spent limit is kept")
	})
}

func TestALimitFromAnotherProcessSaysWhatItCoversBeforeAnyReply(t *testing.T) {
	c, call := newClient(pausing(allCalls)), get("/search")
	kind := call.Kind()
	c.AdoptLearned(&kind).Pause.Extend(resetAt)
	require.Equal(t, unsent, c.call(call))
	assert.Equal(t, []string{"GET /search"}, c.covers())
}
