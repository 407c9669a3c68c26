package standin

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// GitHub returns a REST API that creates comments, 1,000 in the hour from the
// first request, and then refuses with 403.
func GitHub() http.Handler {
	const quota = 1000
	var (
		mu    sync.Mutex
		used  int
		reset time.Time
	)
	admit := func(h http.Header) bool {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); !now.Before(reset) {
			used, reset = 0, ceilSecond(now.Add(time.Hour))
		}
		used++
		h.Set("X-RateLimit-Limit", fmt.Sprint(quota))
		h.Set("X-RateLimit-Remaining", fmt.Sprint(max(quota-used, 0)))
		h.Set("X-RateLimit-Used", fmt.Sprint(min(used, quota)))
		h.Set("X-RateLimit-Reset", fmt.Sprint(reset.Unix()))
		h.Set("X-RateLimit-Resource", "core")
		return used <= quota
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !admit(w.Header()) {
			writeJSON(w, http.StatusForbidden, `{"message":"API rate limit exceeded for installation ID 1."}`)
			return
		}
		time.Sleep(100 * time.Millisecond)
		writeJSON(w, http.StatusCreated, fmt.Sprintf(`{"id":1,"body":%q}`, Answer))
	})
}
