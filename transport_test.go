package ratepace_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// bothLayers runs f for a bare Transport and for NewClient's.
func bothLayers(t *testing.T, f func(t *testing.T, wrap func(*ratepace.Transport) http.RoundTripper)) {
	t.Run("Transport", func(t *testing.T) { f(t, func(tr *ratepace.Transport) http.RoundTripper { return tr }) })
	t.Run("NewClient", func(t *testing.T) {
		f(t, func(tr *ratepace.Transport) http.RoundTripper { return ratepace.NewClient(tr).Transport })
	})
}

func TestRoundTripperContract(t *testing.T) {
	bothLayers(t, func(t *testing.T, wrap func(*ratepace.Transport) http.RoundTripper) {
		inBubble(t, "the request is unchanged and every body is closed once", func(t *testing.T) {
			var bodies []*trackedBody
			tracked := func(s string) io.ReadCloser {
				bodies = append(bodies, track(s))
				return bodies[len(bodies)-1]
			}
			tr, _ := scripted(func(n int, _ *http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: []int{429, 429, 200}[n], Body: tracked("reply")}, nil
			})
			tr.Timeout = time.Minute
			req := request(t.Context(), "PUT", "/", "{}", "A: b")
			req.Body, req.GetBody = tracked("{}"), func() (io.ReadCloser, error) { return tracked("{}"), nil }
			body, ctx := req.Body, req.Context()
			succeed(t, wrap(tr), req)

			assert.True(t, req.Body == body && req.Context() == ctx)
			assert.Equal(t, http.Header{"A": {"b"}}, req.Header)
			require.Len(t, bodies, 6)
			for _, b := range bodies {
				assert.EqualValues(t, 1, b.closed.Load())
			}
		})
		inBubble(t, "a dead context sends nothing and closes the body", func(t *testing.T) {
			tr, api := inTurn(reply(200))
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			req, body := request(ctx, "PUT", "/", "{}"), track("{}")
			req.Body = body
			resp, err := wrap(tr).RoundTrip(req)
			assert.Nil(t, resp)
			assert.ErrorIs(t, err, context.Canceled)
			assert.Empty(t, api.seen())
			assert.EqualValues(t, 1, body.closed.Load())
		})
		inBubble(t, "Timeout lasts until the body is closed", func(t *testing.T) {
			var ctx context.Context
			tr, _ := scripted(func(_ int, req *http.Request) (*http.Response, error) {
				ctx = req.Context()
				return reply(200)(), nil
			})
			tr.Timeout = time.Minute
			resp, err := wrap(tr).RoundTrip(request(t.Context(), "GET", "/", ""))
			require.NoError(t, err)
			assert.NoError(t, ctx.Err())
			resp.Body.Close()
			assert.Error(t, ctx.Err())
		})
		t.Run("CloseIdleConnections reaches Base, and only when asked", func(t *testing.T) {
			base := &idleCounter{RoundTripper: roundTripFunc(func(*http.Request) (*http.Response, error) { return reply(500)(), nil })}
			client := &http.Client{Transport: wrap(&ratepace.Transport{Base: base, Retries: -1})}
			_, _ = status(client.Transport, request(t.Context(), "GET", "/", ""))
			assert.Zero(t, base.calls)
			client.CloseIdleConnections()
			assert.Equal(t, 1, base.calls)
		})
	})
}

type idleCounter struct {
	http.RoundTripper
	calls int
}

func (c *idleCounter) CloseIdleConnections() { c.calls++ }

func serve(t *testing.T, h http.Handler) *url.URL {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	u, err := url.Parse(s.URL)
	require.NoError(t, err)
	return u
}

func TestOverSockets(t *testing.T) {
	bothLayers(t, func(t *testing.T, wrap func(*ratepace.Transport) http.RoundTripper) {
		t.Run("redirects and cookies are the caller's", func(t *testing.T) {
			mux := http.NewServeMux()
			mux.HandleFunc("/old", func(w http.ResponseWriter, r *http.Request) {
				http.SetCookie(w, &http.Cookie{Name: "c", Value: "1"})
				http.Redirect(w, r, "/new", http.StatusTemporaryRedirect)
			})
			mux.HandleFunc("/new", func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(w, io.MultiReader(r.Body, strings.NewReader(" "+r.Header.Get("Cookie"))))
			})
			mux.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "http://[")
				w.WriteHeader(http.StatusFound)
			})
			u := serve(t, mux).String()
			jar, _ := cookiejar.New(nil)
			redirects := 0
			client := &http.Client{Transport: wrap(&ratepace.Transport{MaxInFlight: 1}), Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error {
				redirects++
				return nil
			}}
			resp, err := client.Do(request(t.Context(), "PUT", u+"/old", "payload"))
			require.NoError(t, err)
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			assert.Equal(t, "payload c=1", string(body))
			assert.Equal(t, 1, redirects)

			code, err := status(client.Transport, request(t.Context(), "GET", u+"/broken", ""))
			assert.NoError(t, err)
			assert.Equal(t, http.StatusFound, code)
		})
		t.Run("a ReverseProxy resends, and streams", func(t *testing.T) {
			var calls atomic.Int64
			more := make(chan struct{})
			upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if calls.Add(1) == 1 {
					w.Header().Set("Retry-After-Ms", "1")
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "first\n")
				w.(http.Flusher).Flush()
				<-more
			}))
			defer close(more)
			proxy := httputil.NewSingleHostReverseProxy(upstream)
			proxy.Transport = wrap(&ratepace.Transport{Timeout: time.Minute})
			resp, err := http.Get(serve(t, proxy).String())
			require.NoError(t, err)
			defer resp.Body.Close()
			line, err := bufio.NewReader(resp.Body).ReadString('\n')
			assert.NoError(t, err)
			assert.Equal(t, "first\n", line)
		})
		t.Run("an upgraded connection stays writable", func(t *testing.T) {
			u := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				conn, rw, err := http.NewResponseController(w).Hijack()
				if assert.NoError(t, err) {
					defer conn.Close()
					_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
					_, _ = io.CopyN(conn, rw, 4)
				}
			}))
			resp, err := wrap(&ratepace.Transport{MaxInFlight: 1}).RoundTrip(request(t.Context(), "GET", u.String(), "", "Connection: Upgrade", "Upgrade: echo"))
			require.NoError(t, err)
			defer resp.Body.Close()
			_, err = io.WriteString(resp.Body.(io.Writer), "ping")
			require.NoError(t, err)
			echo, _ := io.ReadAll(resp.Body)
			assert.Equal(t, "ping", string(echo))
		})
	})
}
