package server_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/ratepace/ratepace/server"
)

func Example() {
	limiter, err := server.New(server.Config{})
	if err != nil {
		log.Fatal(err)
	}
	api := limiter.Handler(http.NewServeMux())

	w := httptest.NewRecorder()
	api.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	fmt.Println(w.Header().Get("RateLimit-Remaining"))
	// Output:
	// "public";q=120;w=60
	// 119
}

// A public API behind a load balancer, with plans and a tighter limit on writes.
func ExampleConfig() {
	plans := map[string]int{"sk-free": 1_000, "sk-pro": 50_000}

	limiter, err := server.New(server.Config{
		Policies: []server.Policy{{
			Name: "daily", Quota: 100, Window: 24 * time.Hour,
			QuotaFor: func(_ *http.Request, key string) int { return plans[key] },
		}, {
			Name: "writes", Quota: 10, Window: time.Second, Algorithm: server.TokenBucket,
			Match: func(r *http.Request) bool { return r.Method == http.MethodPost },
		}},
		VerifyKey:      func(_ *http.Request, key string) bool { return plans[key] > 0 },
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
	})
	if err != nil {
		log.Fatal(err)
	}
	api := limiter.Handler(http.NewServeMux())

	for _, key := range []string{"sk-pro", "sk-invented"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header.Set("Authorization", "Bearer "+key)
		api.ServeHTTP(w, r)
		fmt.Println(w.Header().Get("RateLimit-Policy"))
	}
	// Output:
	// "daily";q=50000;w=86400, "writes";q=10;w=1
	// "daily";q=100;w=86400, "writes";q=10;w=1
}

// Trying a policy on live traffic before enforcing it.
func ExampleConfig_reportOnly() {
	limiter, err := server.New(server.Config{
		Policies:   []server.Policy{{Name: "trial", Quota: 2, Window: time.Hour, Algorithm: server.TokenBucket}},
		ReportOnly: true,
		OnDecision: func(_ *http.Request, d server.Decision) {
			if d.Exceeded {
				fmt.Println(d.Policy, "would have refused", d.Caller)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	api := limiter.Handler(http.NewServeMux())

	for range 3 {
		api.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	// Output: trial would have refused ip:192.0.2.1
}
