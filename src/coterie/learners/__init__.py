"""The learners: DDPG's family, SAC, Q-learning and PPO. Every named algorithm is one of them."""
