# Give after site.yaml. It needs the NVIDIA Container Toolkit.
services:
  site:
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
