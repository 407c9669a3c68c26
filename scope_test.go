package ratepace_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer"
)

// blocked reports whether req would have to wait for its budget. It sends req if not.
func blocked(rt http.RoundTripper, req *http.Request) bool {
	_, err := status(rt, req.WithContext(ratepace.WithHints(req.Context(), ratepace.Hints{MaxWait: -1})))
	return err != nil
}

func TestWhoSharesABudget(t *testing.T) {
	const sigV4 = "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=%s"
	const oauth = `Authorization: OAuth oauth_nonce="%s", oauth_consumer_key="app", oauth_token="%s", oauth_signature="%[1]s"`
	for name, tc := range map[string]struct {
		a, b   []string // a URL, then header lines
		shared bool
	}{
		"another query":    {[]string{"/a"}, []string{"/a?page=2"}, true},
		"another host":     {[]string{"http://a.test/"}, []string{"http://b.test/"}, false},
		"another port":     {[]string{"http://a.test/"}, []string{"http://a.test:81/"}, false},
		"the default port": {[]string{"https://a.test/"}, []string{"https://A.test:443/"}, true},
		"another key":      {[]string{"/", "Authorization: Bearer a"}, []string{"/", "Authorization: Bearer b"}, false},
		"the same key":     {[]string{"/", "Authorization: Bearer a"}, []string{"/", "Authorization: bearer  a"}, true},
		"X-Api-Key":        {[]string{"/", "X-Api-Key: a"}, []string{"/", "X-Api-Key: b"}, false},
		"Private-Token":    {[]string{"/", "Private-Token: a"}, []string{"/", "Private-Token: b"}, false},
		"a vendor's token": {[]string{"/", "X-Shopify-Access-Token: a"}, []string{"/", "X-Shopify-Access-Token: b"}, false},
		"a key in a query": {[]string{"/?api_key=a"}, []string{"/?api_key=b"}, false},
		"userinfo":         {[]string{"http://a:x@api.test/"}, []string{"http://b:x@api.test/"}, false},
		"Idempotency-Key":  {[]string{"/", "Idempotency-Key: a"}, []string{"/", "Idempotency-Key: b"}, true},
		"SigV4, same id":   {[]string{"/", fmt.Sprintf(sigV4, "A", "20260101", "1")}, []string{"/", fmt.Sprintf(sigV4, "A", "20260102", "2")}, true},
		"SigV4, other id":  {[]string{"/", fmt.Sprintf(sigV4, "A", "20260101", "1")}, []string{"/", fmt.Sprintf(sigV4, "B", "20260101", "1")}, false},
		"OAuth 1, same":    {[]string{"/", fmt.Sprintf(oauth, "1", "u")}, []string{"/", fmt.Sprintf(oauth, "2", "u")}, true},
		"OAuth 1, other":   {[]string{"/", fmt.Sprintf(oauth, "1", "u")}, []string{"/", fmt.Sprintf(oauth, "1", "v")}, false},
		"SharedKey":        {[]string{"/", "Authorization: SharedKey acct:c2ln="}, []string{"/", "Authorization: SharedKey acct:b3Ro="}, true},
	} {
		inBubble(t, name, func(t *testing.T) {
			tr, _ := inTurn(counted(0, 30))
			succeed(t, tr, request(t.Context(), "GET", tc.a[0], "", tc.a[1:]...))
			assert.Equal(t, tc.shared, blocked(tr, request(t.Context(), "GET", tc.b[0], "", tc.b[1:]...)))
		})
	}
	inBubble(t, "a custom Scope replaces the origin too, and is not shown", func(t *testing.T) {
		tr, _ := inTurn(counted(0, 30))
		tr.Scope = func(req *http.Request) string { return req.Header.Get("Tenant") }
		succeed(t, tr, request(t.Context(), "GET", "http://a.test/", "", "Tenant: acme"))
		assert.True(t, blocked(tr, request(t.Context(), "GET", "http://b.test/", "", "Tenant: acme")))
		assert.False(t, blocked(tr, request(t.Context(), "GET", "http://a.test/", "", "Tenant: other")))
		assert.NotContains(t, fmt.Sprintf("%+v", tr.Budgets()), "acme")
	})
	inBubble(t, "a partition key is not shown", func(t *testing.T) {
		tr, _ := inTurn(reply(200, `RateLimit: "p";r=5;t=9;pk=:aHVudGVyMg==:`))
		get(t, tr, "/", 1)
		assert.NotRegexp(t, "hunter2|aHVudGVyMg", fmt.Sprintf("%+v", tr.Budgets()))
	})
}

func github(status int, resource string, quota, remaining int) func() *http.Response {
	return reply(status, "X-RateLimit-Resource: "+resource, fmt.Sprint("X-RateLimit-Limit: ", quota), fmt.Sprint("X-RateLimit-Remaining: ", remaining),
		"Date: Tue, 10 Mar 2026 12:00:00 GMT", "X-RateLimit-Reset: 1773144060")
}

// gitHubWithSearch answers search requests with the given reply, and others from a full core.
func gitHubWithSearch(search func() *http.Response) (*ratepace.Transport, *script) {
	return scripted(func(_ int, req *http.Request) (*http.Response, error) {
		time.Sleep(10 * time.Millisecond)
		if strings.HasPrefix(req.URL.Path, "/search/") {
			return search(), nil
		}
		return github(200, "core", 5000, 4999)(), nil
	})
}

func TestManyBudgetsOnOneHost(t *testing.T) {
	isBlocked := func(t *testing.T, tr *ratepace.Transport, method, path string) bool {
		return blocked(tr, request(t.Context(), method, path, ""))
	}
	for name, search := range map[string]func() *http.Response{
		"spent":   github(200, "search", 30, 0),
		"refused": github(403, "search", 30, 0),
	} {
		inBubble(t, "a "+name+" search does not delay core", func(t *testing.T) {
			tr, _ := gitHubWithSearch(search)
			assert.False(t, isBlocked(t, tr, "GET", "/search/issues"))
			assert.False(t, isBlocked(t, tr, "GET", "/repos/a/b"))
			assert.False(t, isBlocked(t, tr, "GET", "/user"))
			assert.True(t, isBlocked(t, tr, "GET", "/search/issues"))
			assert.True(t, isBlocked(t, tr, "GET", "/search/users"), "an unseen route borrows from its neighbour")

			for i := range 10_000 {
				require.False(t, isBlocked(t, tr, "GET", fmt.Sprint("/repos/a/", i)))
				if time.Since(time.Date(2000, 1, 1, 0, 0, 50, 0, time.UTC)) > 0 {
					break
				}
			}
			assert.True(t, isBlocked(t, tr, "GET", "/search/issues"), "a flood of routes made it forget")
		})
	}
	inBubble(t, "a flood of routes does not push out a small budget", func(t *testing.T) {
		tr, _ := gitHubWithSearch(github(200, "search", 30, 1))
		tr.Strategy = pacer.Eager
		get(t, tr, "/search/issues", 1)
		for i := range 2000 {
			get(t, tr, fmt.Sprint("/repos/a/", i), 1)
		}
		wait := crowd(1, func(int) { get(t, tr, "/search/issues", 1) })
		assert.True(t, isBlocked(t, tr, "GET", "/search/issues"))
		wait()
	})
	inBubble(t, "callers queued before anything is known are sorted out", func(t *testing.T) {
		tr, api := gitHubWithSearch(github(200, "search", 30, 0))
		crowd(8, func(i int) {
			if i%2 == 0 {
				get(t, tr, "/search/issues", 1)
				return
			}
			get(t, tr, fmt.Sprint("/repos/a/", i), 1)
			assert.Less(t, time.Since(api.start), time.Second)
		})()
	})
	inBubble(t, "an unseen route borrows from the budget with the most routes", func(t *testing.T) {
		tr, _ := scripted(func(n int, req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/export" {
				return reply(200, `RateLimit: "export";r=9;t=30`)(), nil
			}
			return reply(200, fmt.Sprintf(`RateLimit: "main";r=%d;t=30`, 2-n))(), nil
		})
		for _, path := range []string{"/export", "/a", "/b"} {
			assert.False(t, isBlocked(t, tr, "GET", path))
		}
		assert.True(t, isBlocked(t, tr, "GET", "/c"))
		assert.False(t, isBlocked(t, tr, "GET", "/export/1"))
	})
	inBubble(t, "two routes that share a limit do not hold one that was served without it", func(t *testing.T) {
		tr, _ := scripted(func(n int, req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/search" {
				return reply(200)(), nil
			}
			return reply(200, `RateLimit-Policy: "writes";q=3;w=3600`, fmt.Sprintf(`RateLimit: "writes";r=%d;t=3600`, 3-n))(), nil
		})
		for _, path := range []string{"/search", "/deploy", "/rollback", "/deploy", "/search"} {
			assert.False(t, isBlocked(t, tr, "GET", path), path)
		}
	})
	inBubble(t, "slow calls do not wait for one another's tests of a pause", func(t *testing.T) {
		tr, _ := scripted(func(n int, req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/flash" {
				time.Sleep(40 * time.Second)
			} else if n > 0 {
				return reply(429, "Retry-After: 7200")(), nil
			}
			return reply(200)(), nil
		})
		get(t, tr, "/pro", 1)
		_, _ = status(tr, request(t.Context(), "GET", "/pro", ""))
		time.Sleep(time.Minute)
		crowd(32, func(int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := status(tr, request(ctx, "GET", "/flash", ""))
			assert.NoError(t, err)
		})()
	})
	inBubble(t, "but they do if refusals are slow too", func(t *testing.T) {
		tr, api := scripted(func(int, *http.Request) (*http.Response, error) {
			time.Sleep(10 * time.Second)
			return reply(429, "Retry-After: 7200")(), nil
		})
		_, _ = status(tr, request(t.Context(), "GET", "/files", ""))
		time.Sleep(time.Minute)
		crowd(64, func(i int) { _, _ = status(tr, request(t.Context(), "GET", fmt.Sprint("/uploads/", i), "")) })()
		assert.Len(t, api.seen(), 3, "the first call, and two tests")
	})
	inBubble(t, "a cap that only a refusal names", func(t *testing.T) {
		tr, _ := inTurn(reply(429, "Retry-After: 1", `RateLimit-Policy: "c";q=5;qu="concurrent-requests"`, `RateLimit: "c";r=0`), reply(200))
		get(t, tr, "/a", 4)
	})
	inBubble(t, "policies by method, under one that covers both", func(t *testing.T) {
		tr, _ := scripted(func(n int, req *http.Request) (*http.Response, error) {
			all := fmt.Sprintf(`RateLimit: "all";r=%d;t=30`, 2-n)
			if req.Method == http.MethodPost {
				return reply(200, all, `RateLimit: "writes";r=0;t=30`)(), nil
			}
			return reply(200, all)(), nil
		})
		assert.False(t, isBlocked(t, tr, "GET", "/a/1"))
		assert.False(t, isBlocked(t, tr, "POST", "/a/1"))
		assert.True(t, isBlocked(t, tr, "POST", "/a/1"))
		assert.False(t, isBlocked(t, tr, "GET", "/a/2"))
		assert.True(t, isBlocked(t, tr, "GET", "/a/3"))
		assert.Len(t, tr.Budgets(), 2)
	})
	for scope, global := range map[string]bool{"user": false, "global": true} {
		inBubble(t, "a Discord refusal of scope "+scope, func(t *testing.T) {
			tr, _ := scripted(func(n int, req *http.Request) (*http.Response, error) {
				resp := reply(200, "X-RateLimit-Bucket: b", "X-RateLimit-Limit: 5", "X-RateLimit-Remaining: 4", "X-RateLimit-Reset-After: 4.5")()
				if n == 2 {
					resp = reply(429, "Retry-After: 9", "X-RateLimit-Scope: "+scope, fmt.Sprint("X-RateLimit-Global: ", global))()
				}
				resp.Request = req
				return resp, nil
			})
			for _, channel := range []string{"1", "2", "1"} {
				assert.False(t, isBlocked(t, tr, "POST", "/channels/"+channel+"/messages"))
			}
			assert.True(t, isBlocked(t, tr, "POST", "/channels/1/messages"))
			assert.Equal(t, global, isBlocked(t, tr, "POST", "/channels/2/messages"))
		})
	}
}
