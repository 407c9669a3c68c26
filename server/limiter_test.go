package server_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/server"
)

func TestDefaultPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := server.New(server.Config{})
		require.NoError(t, err)
		time.Sleep(18 * time.Second)
		w := httptest.NewRecorder()
		l.Handler(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, `"public";q=120;w=60`, w.Header().Get("RateLimit-Policy"))
		assert.Equal(t, `"public";r=119;t=42`, w.Header().Get("RateLimit"))
	})
}
