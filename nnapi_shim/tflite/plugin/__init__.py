"""What only a delegate needs: reading the host, claiming its nodes, and applying schedules."""
