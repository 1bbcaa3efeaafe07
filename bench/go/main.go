// The marker on controller-runtime, without managedFields and without a client rate limit.
// ../src/lib.rs says what it does.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func say(word string) { fmt.Println(word, time.Now().UnixMicro()) }

func main() {
	pods, _ := strconv.Atoi(os.Getenv("MARKER_PODS"))
	work, _ := strconv.Atoi(os.Getenv("MARKER_WORK"))
	ping := os.Getenv("MARKER_PING")
	ctrl.SetLogger(logr.Discard())
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Cache:   cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		log.Fatal(err)
	}

	var calls atomic.Int64
	mark := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		var pod corev1.Pod
		if err := manager.GetClient().Get(ctx, request.NamespacedName, &pod); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		if pod.Annotations["ping"] == ping {
			say("ping")
		}
		time.Sleep(time.Duration(work) * time.Millisecond)
		switch calls.Add(1) {
		case 1:
			say("first")
		case int64(pods):
			say("all")
		}
		return ctrl.Result{}, nil
	}
	err = ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(reconcile.Func(mark))
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		log.Fatal(err)
	}
}
