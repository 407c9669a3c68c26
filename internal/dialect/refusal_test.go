package dialect_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/dialect"
	"github.com/ratepace/ratepace/pacer"
)

func TestRefusals(t *testing.T) {
	const (
		trio   = "X-RateLimit-Limit: 60 | X-RateLimit-Reset: 1773144047 | X-RateLimit-Remaining: "
		empty  = trio + "0"
		room   = trio + "9"
		github = " | X-RateLimit-Resource: core"
		always = " | Retry-After: 30" // repeats the reset
	)
	var (
		ordinary = pacer.Reading{}
		refused  = pacer.Reading{Refused: true, Retry: pacer.RetryYes}
		final    = pacer.Reading{Refused: true, Retry: pacer.RetryNo}
		global   = pacer.Reading{Refused: true, Retry: pacer.RetryYes, Global: true}
		backoff  = pacer.Reading{Refused: true, Retry: pacer.RetryYes, Global: true, MinBackoff: time.Minute}
	)
	after := func(seconds time.Duration, r pacer.Reading) pacer.Reading {
		r.RetryAfter = seconds * time.Second
		return r
	}
	for _, c := range []struct {
		name          string
		status        int
		headers, body string
		want          pacer.Reading
	}{
		{"GitHub primary", 403, empty + github, `{"message":"API rate limit exceeded for user ID 1."}`, refused},
		{"GitHub secondary", 403, room + github, `{"message":"You have exceeded a secondary rate limit."}`, backoff},
		{"GitHub secondary, no headers", 403, "", `{"message":"You have exceeded a secondary rate limit."}`, backoff},
		{"GitHub secondary, no body", 429, room + github, "", backoff},
		{"GitHub secondary with a wait", 403, room + github + always, "", after(30, global)},
		{"Discord global", 429, "X-RateLimit-Global: true | Retry-After: 2", "", after(2, global)},
		{"Discord shared", 429, "X-RateLimit-Scope: shared", "", refused},
		{"Stripe global", 429, "Stripe-Rate-Limited-Reason: global-rate", "", global},
		{"Salesforce", 403, "", `[{"message":"TotalRequests Limit exceeded.","errorCode":"REQUEST_LIMIT_EXCEEDED"}]`, refused},
		{"Linear", 400, room, `{"errors":[{"extensions":{"code":"RATELIMITED"}}]}`, refused},
		{"code in camel case", 403, "", `{"error":{"errors":[{"reason":"userRateLimitExceeded"}]}}`, refused},
		{"XML", 400, "", `<Error><Message>Rate exceeded</Message></Error>`, refused},
		{"text", 403, "", "Too Many Requests\n", refused},
		{"problem type", 403, "", `{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded"}`, refused},
		{"JSON cut short", 403, "", `{"message":"Rate limit reached, ` + strings.Repeat("x", 9000), refused},
		{"hint and an empty limit", 403, empty, `{"error":"Slow down"}`, refused},
		{"empty object and an empty limit", 403, empty, "{}", refused},
		{"a status of the operator's choice", 409, empty + always, `{"message":"API rate limit exceeded"}`, after(30, refused)},
		{"420", 420, "", "", refused},

		{"last unit, no permission", 403, empty + github, `{"message":"Resource not accessible by integration"}`, ordinary},
		{"empty, and only forbidden", 403, empty, `{"message":"Forbidden"}`, refused},
		{"empty, in another language", 403, empty, `{"message":"Zu viele Anfragen"}`, refused},
		{"last unit, no space", 403, empty, `{"message":"Storage quota exceeded"}`, ordinary},
		{"last unit, no funds", 400, empty, `{"message":"Insufficient balance"}`, ordinary},
		{"last unit, bad field", 400, empty, `{"message":"limit must be at most 100"}`, ordinary},
		{"last unit, bare 400", 400, empty, "", ordinary},
		{"last unit, not found", 404, empty, "", ordinary},
		{"last slot", 403, "X-RateLimit-Concurrent-Remaining: 0", "", ordinary},
		{"hint with room", 403, room, `{"message":"You may not edit rate limits"}`, ordinary},
		{"input repeated", 400, "", `{"message":"invalid","input":"rate limit exceeded","rate_limited":false}`, ordinary},
		{"input cited", 400, "", `{"message":"no label \"rate limit exceeded\" or 'too many requests'"}`, ordinary},
		{"batch size", 400, "", `{"message":"Too many requests in batch"}`, ordinary},
		{"placeholder", 403, "X-RateLimit-Limit: 0 | X-RateLimit-Remaining: 0", "", ordinary},
		{"past the prefix", 403, "", strings.Repeat(" ", 8<<10) + "rate limit exceeded", ordinary},

		{"routine wait, 403", 403, room + always, "", ordinary},
		{"routine wait, 500", 500, room + always, "", ordinary},
		{"routine wait, last unit", 400, empty + always, `{"error":"name is required"}`, ordinary},
		{"routine wait, nothing else to blame", 403, empty + always, "Forbidden", after(30, refused)},
		{"wait, 400", 400, "Retry-After: 5", "", after(5, ordinary)},
		{"wait, 403", 403, "Retry-After: 5", "", after(5, refused)},
		{"wait, redirect", 307, "Retry-After: 5", "", after(5, ordinary)},
		{"wait, overload", 503, empty + always, "", after(30, pacer.Reading{Retry: pacer.RetryYes})},
		{"wait, Azure DevOps", 200, room + "| X-RateLimit-Resource: ATCPU | Retry-After: 5", "", after(5, ordinary)},
		{"wait as an epoch", 429, "Retry-After: 1773144047", "", after(30, refused)},
		{"wait as a decimal", 429, "Retry-After: 2.0", "", after(2, refused)},
		{"wait twice", 429, "Retry-After: 2 | Retry-After: 7, 3", "", after(7, refused)},
		{"wait renamed", 429, "X-Retry-After-Seconds: 4 | Beta-Retry-After: 9", "", after(4, refused)},
		{"wait in milliseconds", 429, "x-ms-retry-after-ms: 3000 | Retry-After: 4", "", after(3, refused)},

		{"monthly quota", 429, "", `{"message":"You have exceeded the MONTHLY quota for Requests"}`, final},
		{"monthly quota, days away", 429, "Retry-After: 300000", `{"error":"Monthly usage limit reached"}`, after(300000, final)},
		{"monthly quota, about to renew", 429, "Retry-After: 9", `{"error":"Monthly usage limit reached"}`, after(9, refused)},
		{"monthly header", 429, "X-RateLimit-Remaining-Month: 0", "", final},
		{"monthly plan on offer", 429, "", `{"error":"Rate limit exceeded. See our monthly plans."}`, refused},
		{"billing text for a rate", 429, "", `{"message":"You exceeded your current quota, please check your plan and billing details."}`, refused},
		{"advice beats the body", 429, "X-Should-Retry: true", `{"code":"insufficient_quota"}`, refused},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := dialect.Read(response(c.status, c.headers, c.body), now)
			got.Limits = nil
			assert.Equal(t, c.want, got)
		})
	}
}

func TestBodyIsLeftAloneWhenItCannotMatter(t *testing.T) {
	for _, resp := range []*http.Response{
		response(200, "X-RateLimit-Remaining: 0", "rate limit exceeded"),
		response(302, "Retry-After: 1", "rate limit exceeded"),
		response(404, "", "rate limit exceeded"),
		response(503, "", "rate limit exceeded"),
		response(429, "X-Should-Retry: false", "rate limit exceeded"),
		response(403, "Content-Encoding: br", "rate limit exceeded"),
	} {
		original := resp.Body
		dialect.Read(resp, now)
		assert.Equal(t, original, resp.Body, resp.StatusCode)
	}
}

func TestCompressedBody(t *testing.T) {
	var noise strings.Builder
	for range 1000 {
		noise.WriteString(rand.Text())
	}
	for _, padding := range []string{"", noise.String(), strings.Repeat("x", 1<<20)} {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, err := io.WriteString(w, `{"code":"insufficient_quota","padding":"`+padding+`"}`)
		require.NoError(t, err)
		require.NoError(t, w.Close())

		resp := response(429, "Content-Encoding: gzip", zipped.String())
		assert.Equal(t, pacer.RetryNo, dialect.Read(resp, now).Retry)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(zipped.Bytes(), body), "the body changed")
	}
	assert.Equal(t, pacer.RetryYes, dialect.Read(response(429, "Content-Encoding: gzip", "not gzip"), now).Retry)
}

func TestStalledBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resp := response(429, "", "")
		resp.Body, _ = io.Pipe()
		start := time.Now()
		assert.True(t, dialect.Read(resp, now).Refused)
		assert.Equal(t, time.Second, time.Since(start))
		require.NoError(t, resp.Body.Close())
	})
}
