package ratepace_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ratepace/ratepace"
)

// BenchmarkRoundTrip measures a POST that need not wait, with no network.
func BenchmarkRoundTrip(b *testing.B) {
	resp := reply(200, `RateLimit-Policy: "public";q=1000000000;w=60`, `RateLimit: "public";r=999999999;t=42`,
		"RateLimit-Limit: 1000000000", "RateLimit-Remaining: 999999999", "RateLimit-Reset: 42",
		"Date: Tue, 10 Mar 2026 12:00:00 GMT", "Content-Type: application/json")()
	tr := &ratepace.Transport{Base: roundTripFunc(func(*http.Request) (*http.Response, error) { return resp, nil })}
	req := request(b.Context(), "POST", "/refunds", "{}", "Authorization: Bearer key", "Content-Type: application/json")
	req.Body = io.NopCloser(strings.NewReader("{}"))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := tr.RoundTrip(req); err != nil {
			b.Fatal(err)
		}
	}
}
