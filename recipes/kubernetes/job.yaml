# A Job that confines its command, written for the "restricted" Pod Security Standard.
# No cluster has run this file: see docs/ci.md. Its profile comes from
#
#     kubectl create configmap cordon --from-file=recipes/container.json
#
# To waive nothing, the pod must let cordon make namespaces. No cluster has run that either, and the "baseline" and
# "restricted" standards refuse it. Run cordon with --profile ci, and set:
#
#     spec:
#       hostUsers: false
#       containers:
#         - securityContext:
#             procMount: Unmasked
#             seccompProfile: {type: Unconfined}
#             appArmorProfile: {type: Unconfined}
apiVersion: batch/v1
kind: Job
metadata:
  generateName: build-
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: sources
          # Yours, with git and cordon.
          image: &image registry.example.com/build
          command: ["sh", "-ec", "mkdir /work/home; git clone --depth 1 https://git.example.com/app.git /work/app"]
          securityContext: &container
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: work, mountPath: /work}
      containers:
        - name: build
          image: *image
          command: ["cordon", "--profile", "/etc/cordon/container.json", "--", "make", "test"]
          workingDir: /work/app
          env:
            - {name: HOME, value: /work/home}
          # The pod's cgroup is read-only to it, so the limits go here and not in the profile.
          resources:
            limits: {memory: 2Gi, cpu: "2", ephemeral-storage: 10Gi}
          securityContext: *container
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
            - {name: profile, mountPath: /etc/cordon, readOnly: true}
      volumes:
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: profile, configMap: {name: cordon}}
