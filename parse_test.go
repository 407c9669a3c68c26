package ratepace_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer"
)

// A dialectVector is a reply in the shape of a real API's, with model-labelled
// expectations. A nil value is one that the reply does not report.
type dialectVector struct {
	Name    string
	Now     time.Time
	Status  int
	Headers [][2]string
	Body    string
	Want    struct {
		Limits     []vectorLimit
		RetryAfter float64 `json:"retry_after_s"`
		Limited    bool
		Retryable  *bool
	}
}

type vectorLimit struct {
	Unit      string
	Quota     float64
	Remaining *float64
	Reset     *float64 `json:"reset_s"`
	Window    float64  `json:"window_s"`
}

func dialectVectors(tb testing.TB) []dialectVector {
	tb.Helper()
	data, err := os.ReadFile("testdata/dialects.json")
	require.NoError(tb, err)
	var vectors []dialectVector
	require.NoError(tb, json.Unmarshal(data, &vectors))
	require.NotEmpty(tb, vectors)
	return vectors
}

// response builds the vector's reply, spelling each header's key with spell.
func (v dialectVector) response(spell func(string) string) *http.Response {
	resp := &http.Response{StatusCode: v.Status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(v.Body))}
	for _, h := range v.Headers {
		key := spell(h[0])
		resp.Header[key] = append(resp.Header[key], h[1])
	}
	return resp
}

func asVectorLimits(limits []pacer.Limit) []vectorLimit {
	var all []vectorLimit
	for _, l := range limits {
		v := vectorLimit{Unit: l.Unit, Quota: l.Quota, Window: l.Window.Seconds()}
		if l.HasRemaining {
			v.Remaining = new(l.Remaining)
		}
		if l.HasReset {
			v.Reset = new(float64(l.Reset) / float64(time.Second))
		}
		all = append(all, v)
	}
	return all
}

func TestParseVectors(t *testing.T) {
	for _, v := range dialectVectors(t) {
		t.Run(v.Name, func(t *testing.T) {
			retry := pacer.RetryUnspecified
			if v.Want.Retryable != nil {
				retry = map[bool]pacer.Retry{true: pacer.RetryYes, false: pacer.RetryNo}[*v.Want.Retryable]
			}
			for _, spell := range []func(string) string{http.CanonicalHeaderKey, strings.ToLower, strings.ToUpper} {
				resp := v.response(spell)
				got := ratepace.Parse(resp, v.Now)

				assert.ElementsMatch(t, v.Want.Limits, asVectorLimits(got.Limits))
				assert.InDelta(t, v.Want.RetryAfter, got.RetryAfter.Seconds(), 1e-9)
				assert.Equal(t, v.Want.Limited, got.Refused, "Refused")
				assert.Equal(t, retry, got.Retry, "Retry")
				body, err := io.ReadAll(resp.Body)
				require.NoError(t, err)
				assert.Equal(t, v.Body, string(body))
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	const date = "Tue, 10 Mar 2026 12:00:17 GMT"
	for _, reply := range []dialectVector{
		{Name: "five fields", Headers: [][2]string{
			{"Date", date}, {"Content-Type", "application/json"},
			{"RateLimit-Policy", `"public";q=120;w=60`}, {"RateLimit", `"public";r=118;t=42`},
			{"RateLimit-Limit", "120"}, {"RateLimit-Remaining", "118"}, {"RateLimit-Reset", "42"},
		}},
		{Name: "GitHub", Headers: [][2]string{
			{"Date", date}, {"Content-Type", "application/json"},
			{"X-RateLimit-Limit", "5000"}, {"X-RateLimit-Remaining", "4999"}, {"X-RateLimit-Used", "1"},
			{"X-RateLimit-Reset", "1773147429"}, {"X-RateLimit-Resource", "core"},
		}},
		{Name: "no limits", Headers: [][2]string{
			{"Date", date}, {"Content-Type", "application/json"}, {"Content-Length", "512"},
			{"Cache-Control", "no-store"}, {"Server", "nginx"}, {"Vary", "Accept"},
			{"Strict-Transport-Security", "max-age=31536000"}, {"X-Request-Id", "7f3a9c21e0"},
		}},
	} {
		b.Run(reply.Name, func(b *testing.B) {
			reply.Status = http.StatusOK
			resp, now := reply.response(http.CanonicalHeaderKey), time.Now()
			b.ReportAllocs()
			for b.Loop() {
				ratepace.Parse(resp, now)
			}
		})
	}
}
