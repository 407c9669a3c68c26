package ratepace

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/pacer"
)

// post returns a request with the given "Name: value" lines.
func post(t testing.TB, url, body string, lines ...string) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	return req
}

func described(t *testing.T, tr *Transport, req *http.Request) pacer.Request {
	d, err := tr.describe(req, true)
	require.NoError(t, err)
	sent, err := io.ReadAll(cmp.Or(d.body, req.Body))
	require.NoError(t, err)
	assert.Len(t, sent, int(req.ContentLength))
	return d.Request
}

const formType = "Content-Type: application/x-www-form-urlencoded"

func TestOperation(t *testing.T) {
	const (
		deploy = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":{"name":"x","channel":"y"},"name":"deploy"}}`
		photo  = "--b\r\nContent-Disposition: form-data; name=\"chat_id\"\r\n\r\n123\r\n--b\r\nContent-Disposition: form-data; name=\"photo\"\r\n\r\n"
	)
	long := strings.Repeat("x", 100_000)
	for name, c := range map[string]struct {
		query, body string
		header      []string
		want        string
	}{
		"a tool":                {body: deploy, want: "tools/call deploy"},
		"a tool, named last":    {body: `{"params":{"arguments":{"a":"` + long + `"},"name":"deploy"},"method":"tools\/call","jsonrpc":"2.0"}`, want: "tools/call deploy"},
		"headers":               {body: "{}", header: []string{"Mcp-Method: tools/call", "Mcp-Name: deploy"}, want: "tools/call deploy"},
		"an encoded header":     {body: "{}", header: []string{"Mcp-Method: tools/call", "Mcp-Name: =?base64?ZGVwbG95?="}, want: "tools/call deploy"},
		"no Mcp-Name":           {body: deploy, header: []string{"Mcp-Method: tools/call"}, want: "tools/call deploy"},
		"a resource":            {body: "{}", header: []string{"Mcp-Method: resources/read", "Mcp-Name: db://u:secret@h"}, want: "resources/read"},
		"other JSON-RPC":        {body: `{"jsonrpc":"2.0","method":"eth_call","params":[{"name":"x"}]}`, want: "eth_call"},
		"a JSON-RPC result":     {body: `{"jsonrpc":"2.0","id":1,"result":{}}`},
		"a method of payment":   {body: `{"method":"card"}`},
		"a chat by number":      {body: `{"text":"hi","chat_id":-1001234567890}`, want: "chat -1001234567890"},
		"a chat by string":      {body: `{"chat_id":"123"}`, want: "chat 123"},
		"no chat":               {body: `{"chat_id":null,"reply":{"chat_id":1}}`},
		"a chat in a query":     {query: "?text=hi&chat_id=%40news", want: "chat @news"},
		"a chat in a form":      {body: "text=100%&chat_id=123", header: []string{formType}, want: "chat 123"},
		"a chat with a photo":   {body: photo + long + "\r\n--b--", header: []string{"Content-Type: multipart/form-data; boundary=b"}, want: "chat 123"},
		"multipart, unreadable": {body: photo, header: []string{"Content-Type: multipart/form-data"}},
		"a chat cut short":      {body: "--b\r\n\r\n" + long[:8<<10-66] + "\r\n" + photo, header: []string{"Content-Type: multipart/form-data; boundary=b"}},
		"a channel":             {body: `{"channel":"C024BE91L"}`, want: "channel C024BE91L"},
	} {
		for _, scope := range []func(*http.Request) string{nil, DefaultScope} {
			r := described(t, &Transport{Scope: scope}, post(t, "http://api.test/"+c.query, c.body, c.header...))
			assert.Equal(t, c.want, r.Operation, name)
		}
	}
}

func TestAnOperationShowsNoLongOrUnusualValue(t *testing.T) {
	seen := map[string]bool{}
	for _, value := range []string{"xoxb-1234567890-1234567890-secret", "https://u:secret@h", `a\nsecret`, strings.Repeat("secret", 200)} {
		operation := described(t, new(Transport), post(t, "http://api.test/", `{"channel":"`+value+`"}`)).Operation
		assert.Regexp(t, `^channel ~[0-9a-f]{12}$`, operation)
		assert.False(t, seen[operation])
		seen[operation] = true
	}
}

func TestAModelIsNamedUnderAnyScope(t *testing.T) {
	for _, tr := range []*Transport{{}, {Scope: DefaultScope}} {
		r := described(t, tr, post(t, "http://api.test/v1/chat", `{"model":"m"}`))
		assert.Equal(t, "m", r.Model)
		assert.False(t, r.PerModel)
		assert.NotEmpty(t, r.Estimates)

		r = described(t, tr, post(t, "http://api.test/v1/models/g:generateContent", `{}`))
		assert.Equal(t, "g", r.Model)
		assert.Equal(t, tr.Scope == nil, r.PerModel)
	}
}

func TestOriginLeavesOutTheCredential(t *testing.T) {
	origin := func(tr *Transport, url, key string) [32]byte {
		tr.Rules = []Rule{{Quota: 5, Window: time.Hour, Shared: true}}
		return described(t, tr, post(t, url, "{}", "X-Api-Key: "+key)).Origin
	}
	want := origin(new(Transport), "https://a.test/", "1")
	assert.Equal(t, want, origin(new(Transport), "https://A.test:443/x", "2"))
	assert.Equal(t, want, origin(&Transport{Scope: DefaultScope}, "https://a.test/", "3"))
	assert.NotEqual(t, want, origin(new(Transport), "https://b.test/", "1"))
}

// Each caller changes its key in one header map, and scanners pass between callers.
func TestADescriptionOwesNothingToAnother(t *testing.T) {
	var tr Transport
	var wg sync.WaitGroup
	for caller := range 4 {
		wg.Go(func() {
			header := http.Header{}
			for i := range 200 {
				name := fmt.Sprint(caller, "-", i)
				c := []struct{ body, model, operation string }{
					{`{"model":"` + name + `"}`, name, ""},
					{`{"jsonrpc":"2.0","method":"m","a":["cut short \`, "", "m"},
					{`{"channel":"` + name + `"}`, "", "channel " + name},
				}[i%3]
				req := post(t, "http://api.test/", c.body)
				req.Header = header
				header.Set("Authorization", "Bearer "+name)

				r := described(t, &tr, req)
				assert.Equal(t, sha256.Sum256([]byte("http\x00api.test\x00"+name+"\x00")), r.Scope)
				assert.Equal(t, [2]string{c.model, c.operation}, [2]string{r.Model, r.Operation})
			}
		})
	}
	wg.Wait()
}

func TestDefaultScope(t *testing.T) {
	inForm := post(t, "https://a.test/x", "token=xoxb-secret", formType)
	scope := DefaultScope(inForm)
	assert.Equal(t, scope, DefaultScope(post(t, "https://a.test/y", "", "Authorization: Bearer xoxb-secret")))
	assert.NotEqual(t, scope, DefaultScope(post(t, "https://a.test/x", "token=xoxb-other", formType)))
	assert.NotEqual(t, scope, DefaultScope(post(t, "https://b.test/x", "token=xoxb-secret", formType)))
	assert.NotContains(t, scope, "secret")
	described(t, new(Transport), inForm) // the body is still whole
}

func TestRulesSayWhomTheyCountFor(t *testing.T) {
	tr := &Transport{Rules: []Rule{
		{Quota: 5, Window: time.Hour}, {Quota: 5, Window: time.Hour, PerTenant: true}, {Quota: 5, Window: time.Hour, Shared: true},
	}}
	for _, tenant := range []string{"", "acme"} {
		req := post(t, "http://api.test/", "{}")
		assert.Equal(t, []pacer.Rule{
			{Name: "5/1h", Quota: 5, Window: time.Hour},
			{Name: "5/1h per tenant", Quota: 5, Window: time.Hour, Tenant: tenant},
			{Name: "5/1h shared", Quota: 5, Window: time.Hour, Shared: true},
		}, described(t, tr, req.WithContext(WithHints(t.Context(), Hints{Tenant: tenant}))).Rules)
	}
}

func TestKnownTokensAreBoundedAndKeepThoseInUse(t *testing.T) {
	var tokens knownTokens
	inUse := [32]byte{31: 1}
	tokens.record(inUse, knownToken{verdict: accepted})
	tokens.record(inUse, knownToken{verdict: doubted})
	for i := range 5 * tokenGeneration {
		tokens.record([32]byte{byte(i), byte(i >> 8)}, knownToken{verdict: doubted})
		if i%1000 == 0 {
			require.Equal(t, accepted, tokens.get(inUse).verdict)
		}
	}
	assert.LessOrEqual(t, len(tokens.recent)+len(tokens.older), 2*tokenGeneration)
}

// BenchmarkDescribe measures what is worked out about a request before it waits.
func BenchmarkDescribe(b *testing.B) {
	const (
		key = "Authorization: Bearer key"
		jwt = "Authorization: Bearer eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiJpIiwic3ViIjoiYSIsImV4cCI6MX0.c2ln"
		row = `{"id":1042,"name":"Ada Lovelace","tags":["new","priority"],"address":{"city":"London","floor":2},"paid":true},`
	)
	for _, c := range []struct{ name, credential, body string }{
		{"small", key, `{"refund":1,"amount":1999}`},
		{"JWT", jwt, `{"refund":1,"amount":1999}`},
		{"1000 records", key, `{"records":[` + strings.Repeat(row, 1000) + `{}]}`},
		{"prompt", key, `{"messages":[{"role":"user","content":"` + strings.Repeat(`It \"broke\", so I want a refund.\n`, 3000) + `"}],"model":"m"}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			tr, req, body := new(Transport), post(b, "https://api.test/refunds", c.body, c.credential, "Content-Type: application/json"), new(strings.Reader)
			req.Body = io.NopCloser(body)
			if d, _ := tr.describe(req, true); d.onTrial {
				tr.tokens.record(d.ownScope, knownToken{d.Scope, accepted})
			}
			b.SetBytes(req.ContentLength)
			b.ReportAllocs()
			for b.Loop() {
				body.Reset(c.body)
				_, _ = tr.describe(req, true)
			}
		})
	}
}
